"""Find a backbone's weights: on the Hugging Face hub, in the user's file, or random if asked."""

from pathlib import Path

import timm
import torch
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from safetensors.torch import save_file

from ...spaces.choices import BACKBONES
from ...spaces.errors import InputError, suggestion
from .backbone import create_model


class WeightsUnavailable(InputError):
    """The backbone exists, but its pretrained weights cannot be had."""


class HubUnreachable(WeightsUnavailable):
    pass


def check_name(name: str) -> None:
    if name in BACKBONES:
        return
    architecture, _, tag = name.partition(".")
    if not timm.is_model(architecture):
        known = timm.list_pretrained() if tag else timm.list_models()
        raise InputError(f'backbone: timm has no model "{name}"; {suggestion(name, known)}')
    tagged = timm.list_pretrained(f"{architecture}.*") if tag else []
    if tag and name not in tagged:
        hint = suggestion(name, tagged or [architecture])
        raise InputError(f'backbone: timm has no weights "{name}"; {hint}')


def fetch_weights(name: str, source: str, seed: int, scratch: Path, download: bool = True) -> Path:
    """A safetensors file with the weights that the `weights` setting names."""
    if source == "hub" and name in BACKBONES:
        first, second = (_seeded(name, None, seed) for seed in (0, 1))
        if _differing(first, second):
            raise InputError(f"weights: the plug-in leaves {name} random; name a file, or random")
        return _save(first, scratch / f"{name}.safetensors")
    if source == "hub":
        found = _from_hub(name, download)
        return found if found.suffix == ".safetensors" else _convert(name, found, scratch)
    if source == "random":
        return _save(_seeded(name, None, seed), scratch / f"{name}-random.safetensors")
    if not Path(source).is_file():
        raise InputError(f'weights: no file "{source}"')
    return _convert(name, Path(source), scratch)


def _from_hub(name: str, download: bool) -> Path:
    config = timm.models.get_pretrained_cfg(name)
    if config and not config.hf_hub_id and isinstance(config.url, str) and config.url:
        return _from_url(name, config.url, download)
    if not (config and config.hf_hub_id):
        raise WeightsUnavailable(f"{name} has no weights on the hub; name a file in `weights`")
    repository, _, revision = config.hf_hub_id.partition("@")
    file = config.hf_hub_filename or "model.safetensors"
    # A cached file is used without asking the hub for a newer one.
    # `hf_hub_download` would look the hub up even with `local_files_only`.
    if isinstance(cached := try_to_load_from_cache(repository, file, None, revision or None), str):
        return Path(cached)
    if not download:
        raise HubUnreachable(f"the weights of {name} could not be downloaded either")
    try:
        return Path(hf_hub_download(repository, file, revision=revision or None))
    except Exception as error:  # the hub's errors share no base class with its HTTP client's
        cause = str(error.__cause__ or error).strip().splitlines()[0][:160]
        is_offline = "Connect" in type(error.__cause__).__name__
        raise (HubUnreachable if is_offline else WeightsUnavailable)(
            f"the weights of {name} could not be downloaded from huggingface.co ({cause})"
        ) from None


def _from_url(name: str, url: str, download: bool) -> Path:
    """A few of timm's models, such as Xception, are published as a file and not on the hub."""
    from timm.models._hub import check_cached_file, download_cached_file

    if not check_cached_file(url) and (not download or constants.HF_HUB_OFFLINE):
        raise WeightsUnavailable(f"the weights of {name} could not be downloaded either")
    try:
        return Path(download_cached_file(url))
    except (OSError, RuntimeError) as error:
        raise WeightsUnavailable(f"the weights of {name} could not be had: {error}") from None


def _seeded(name: str, file: Path | None, seed: int) -> dict[str, torch.Tensor]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return dict(create_model(name, file).state_dict())


def _differing(first: dict[str, torch.Tensor], second: dict[str, torch.Tensor]) -> list[str]:
    return [key for key in first if not torch.equal(first[key], second[key])]


def _convert(name: str, file: Path, scratch: Path) -> Path:
    """timm leaves a tensor random if the file lacks it. Loading under two seeds shows that."""
    try:
        first, second = (_seeded(name, file, seed) for seed in (0, 1))
        stored = timm.models.load_state_dict(str(file))
    except Exception as error:  # a file of the wrong kind can fail in any way
        cause = " ".join(str(error).split())[:200]
        raise InputError(f'weights: "{file}" does not load into {name}: {cause}') from None
    if absent := _differing(first, second):
        raise InputError(
            f'weights: "{file}" lacks {len(absent)} tensors of {name}, such as {absent[0]}'
        )
    # Nor does it mind spare tensors, which mean that the file is a deeper model's.
    stages = {key.partition(".")[0] for key in first} - {"head"}
    for key in stored:
        if key.endswith(".weight") and key not in first and key.partition(".")[0] in stages:
            raise InputError(f'weights: "{file}" is of another model: {name} has no {key}')
    return _save(first, scratch / f"{name}-{len(list(scratch.iterdir()))}.safetensors")


def _save(tensors: dict[str, torch.Tensor], path: Path) -> Path:
    save_file({key: tensor.contiguous().clone() for key, tensor in tensors.items()}, path)
    return path
