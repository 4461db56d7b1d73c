"""The part of a model that trains: a head, on as much of the backbone as its depth says."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ...spaces.choices import ACTIVATIONS, ATTENTIONS, POOLINGS
from ...spaces.errors import InputError
from ...spaces.settings import Settings
from . import taps
from .attention import FACTORED
from .backbone import Backbone
from .features import Features
from .stages import attend_to_stages

Batch = Mapping[str, Tensor]
# What a probe aims to give the right class above the others.
PROBE_LOGIT = 5.0


class Head(nn.Module):
    """Attention and pooling, then dense, dropout, batch normalisation and the classifier."""

    shift: Tensor
    scale: Tensor

    def __init__(self, settings: Settings, channels: int, width: int, classes: int) -> None:
        super().__init__()
        activation = ACTIVATIONS.load(settings.activation)
        self.attention = ATTENTIONS.load(settings.attention)(
            channels, settings.reduction, activation
        )
        self.pooling = POOLINGS.load(settings.pooling)()
        self.register_buffer("shift", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.hidden = nn.Sequential()
        if settings.dense_width:
            self.hidden.extend([nn.Linear(width, settings.dense_width), activation()])
            width = settings.dense_width
        self.hidden.append(nn.Dropout(settings.dropout))
        if settings.batch_norm:
            self.hidden.append(nn.BatchNorm1d(width))
        self.classifier = nn.Linear(width, classes)
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def standardize(self, vectors: Tensor) -> None:
        variance = vectors.var(dim=0, correction=0)
        self.shift.copy_(vectors.mean(dim=0))
        # The floor keeps a feature that hardly varies from being blown up into noise.
        self.scale.copy_((variance + 0.01 * variance.median() + 1e-12).rsqrt())

    @torch.no_grad()
    def probe(self, vectors: Tensor, labels: Tensor) -> None:
        """Set the classifier by ridge regression, so that the first gradients are of use."""
        x = self._encoded(vectors).double()
        y = PROBE_LOGIT * nn.functional.one_hot(labels, self.classifier.out_features).double()
        centred = x - x.mean(dim=0)
        gram = centred @ centred.T
        # The second term keeps features that hardly vary from getting huge weights.
        gram.diagonal().add_(gram.diagonal().mean() + 0.01 * x.square().sum(dim=1).mean() + 1e-6)
        weight = torch.linalg.solve_ex(gram, y - y.mean(dim=0)).result.T @ centred
        self.classifier.weight.copy_(weight)
        self.classifier.bias.copy_(y.mean(dim=0) - weight @ x.mean(dim=0))

    def _encoded(self, vectors: Tensor) -> Tensor:
        return self.hidden((vectors - self.shift) * self.scale)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.classifier(self._encoded(vectors))


class Network(nn.Module):
    """Maps a batch's values at `self.taps` to logits."""

    def __init__(self, settings: Settings, blank: Features, classes: int) -> None:
        super().__init__()
        frozen = blank.backbone
        if settings.depth == "tail" and not frozen.can_cut:
            raise InputError(f"depth: {settings.backbone} cannot be cut; use head or full")
        self.settings = settings
        self.taps, self.head_taps = (
            taps.taps_for(depth, settings.attention, settings.pooling, frozen.can_cut)
            for depth in (settings.depth, "head")
        )
        self._pooled_tap = taps.pooled(settings.pooling)
        # A frozen backbone is shared with other models, so it is not among this one's modules.
        self._frozen = [frozen]
        self.tuned = None
        if settings.depth != "head":
            self.tuned = frozen.trainable_copy(whole=settings.depth == "full")
        width = blank[self._pooled_tap].shape[1]
        self.head = Head(settings, blank.grid.shape[1], width, classes)
        if self.tuned and settings.attention_at == "stages":
            self.head.stages = attend_to_stages(self.tuned, settings, blank[taps.INPUT])
        self.head.to(frozen.device)

    @property
    def backbone(self) -> Backbone:
        return self.tuned or self._frozen[0]

    def vectors(self, batch: Batch) -> Tensor:
        if self._pooled_tap in batch:
            return batch[self._pooled_tap]
        features = Features(self.backbone, batch)
        if self.settings.pooling == "avg" and type(self.head.attention) in FACTORED:
            return self.head.attention.average(features.grid)
        if self.settings.attention != "none":
            features.grid = self.head.attention(features.grid)
        return self.head.pooling(features)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.vectors(batch))

    def train(self, mode: bool = True) -> "Network":
        """The backbone stays in eval mode, but for trained batch norms if the settings ask."""
        self.training = mode
        self.head.train(mode)
        if self.tuned and self.settings.update_batch_norm:
            for module in self.tuned.modules():
                if isinstance(module, nn.BatchNorm2d) and module.affine:
                    module.train(mode and module.weight.requires_grad)
        return self

    def own_tensors(self) -> dict[str, Tensor]:
        """What this model does not share with the frozen backbone, as live tensors."""
        tensors = self.state_dict(keep_vars=True)
        if self.settings.depth != "tail":
            return tensors
        shared = {id(tensor) for tensor in self._frozen[0].lower_tensors()}
        return {name: tensor for name, tensor in tensors.items() if id(tensor) not in shared}

    def snapshot(self) -> dict[str, Tensor]:
        return {
            name: tensor.detach().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.own_tensors().items()
        }

    def restore(self, tensors: Batch, partial: bool = False) -> None:
        """Load a snapshot. A partial one, from a shallower model, leaves the rest pretrained."""
        own = self.own_tensors()
        odd = set(tensors) - set(own) if partial else set(tensors) ^ set(own)
        if odd:
            raise ValueError(f"the stored weights do not fit this model: {sorted(odd)[:3]}")
        with torch.no_grad():
            for name, tensor in tensors.items():
                own[name].copy_(tensor)
