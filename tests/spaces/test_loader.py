import pytest
import yaml

from podium.spaces import choices
from podium.spaces.domains import Choice, Range
from podium.spaces.errors import InputError
from podium.spaces.loader import BUILTIN, load_space

PLANNED = {"backbone": "resnet18", "depth": "head", "image_size": 160, "views": 3}


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides):
        (tmp_path / "space.yaml").write_text(text)
        return load_space(tmp_path / "space.yaml", overrides)

    return load


def test_each_form_of_domain(load):
    space = load(
        "epochs: 7\npooling: [max, avg]\ndropout: {range: [0, 0.5]}\nlr: {log: [1e-4, 1e-2]}"
    )
    assert space.domains["epochs"] == Choice((7,))
    assert space.domains["pooling"] == Choice(("max", "avg"))
    assert space.domains["dropout"] == Range(0.0, 0.5, False, 0.25)
    assert space.domains["lr"] == Range(1e-4, 1e-2, True, pytest.approx(1e-3))


def test_conditions_follow_settings_wherever_they_are_written(load):
    space = load(
        """
        dense_width: {when: optimizer, cases: {sgd: 8}, else: {when: backbone, cases: {"res*": 16}}}
        optimizer: [sgd, adam]
        """
    )

    def width(backbone, optimizer):
        def pick(name, leaf):
            return optimizer if name == "optimizer" else leaf.start

        return space.draw(PLANNED | {"backbone": backbone}, pick).dense_width

    assert [width("resnet18", "sgd"), width("resnet18", "adam"), width("vgg16", "adam")] == [
        8,
        16,
        0,
    ]


def test_auto_takes_the_planned_value_and_a_given_one_does_not(load):
    settings = load("image_size: 96").first(PLANNED)
    assert (settings.image_size, settings.views) == (96, 3)


def test_overrides_and_extends(load):
    space = load("extends: auto\nepochs: 3", "lr=1e-3", "pooling=[avg, max]", "ensembles.bagging=2")
    assert space.domains["dropout"] == load_space("auto").domains["dropout"]
    assert [space.extremes(key) for key in ("epochs", "lr", "pooling")] == [
        [3],
        [1e-3],
        ["avg", "max"],
    ]
    assert space.options.ensembles.sizes["bagging"] == (2,)
    assert space.options.ensembles.sizes["greedy"] == (20,)


def test_a_weights_file_is_found_from_the_space_file(load, tmp_path):
    space = load("backbone: resnet18\nweights: w/mine.pth")
    assert space.extremes("weights") == [str(tmp_path.resolve() / "w/mine.pth")]


@pytest.mark.parametrize("name", BUILTIN)
def test_a_space_survives_being_written_out(load, name):
    space = load_space(name)
    assert load(yaml.safe_dump(space.to_yaml(), sort_keys=False)) == space


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files(tmp_path, encoding):
    (tmp_path / "s.yaml").write_bytes("epochs: 3\r\nlr: 0.1\r\n".encode(encoding))
    assert load_space(tmp_path / "s.yaml").extremes("epochs") == [3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dropuot: 0.1", 'dropuot: unknown key; did you mean "dropout"?'),
        ("ensembles: {baging: 2}", 'did you mean "ensembles.bagging"?'),
        ("dropout: 1.5", "dropout: 1.5 is outside [0, 1)"),
        ("lr: {log: [0, 1]}", "lr: 0 is outside (0, inf)"),
        ("lr: .nan", "finite"),
        ("dropout: {log: [0, 0.5]}", "must start above 0"),
        ("dropout: {range: [0.5, 0.1]}", "must rise"),
        ("dropout: {range: [0, 0.5], start: 0.7}", "start 0.7 is outside"),
        ("dropout: {rnage: [0, 0.5]}", 'did you mean "range"?'),
        ("optimizer: adamm", 'did you mean "adam"?'),
        ("optimizer: {range: [1, 2]}", "only numbers take a range"),
        ("depth: [head, tial]", 'did you mean "tail"?'),
        ("search: {precision: fp61}", "is not one of fp32, bf16, fp16, auto"),
        ("epochs: 2.5", "expected a valid integer"),
        ("epochs: yes", "not a switch"),
        ("epochs:", "a value is missing"),
        ("epochs: []", "cannot be empty"),
        ("epochs: 1\nepochs: 2", 'line 2: not valid YAML: "epochs" is set twice'),
        ("epochs: [1", "not valid YAML"),
        ("- epochs", "a space is a YAML mapping"),
        ("extends: atuo", 'did you mean "auto"?'),
        ("lr: {when: dpeth, cases: {head: 1}}", 'did you mean "depth"?'),
        ("lr: {when: depth, cases: {haed: 1}}", 'did you mean "head"?'),
        ("lr: {when: epochs, cases: {1: 1}}\nepochs: {when: lr, cases: {1: 1}}", "each other"),
        ("weights: mine.pth", "needs `backbone` to name its model"),
        ("ensembles: {voting: [soft, hrad]}", 'did you mean "hard"?'),
        ("ensembles: {settings: {dpeth: full}}", 'did you mean "depth"?'),
        ("ensembles: {bagging: [2, 5000]}", "5000 is outside [0, 1000]"),
        ("ablations: {a: {vary: [lr, epochs, dropout]}}", "cross two"),
        ("ablations: {a: {vary: lr, base: {dropout: 2}}}", "ablations.a: 2 is outside"),
        ("search: {metric: f1}", "is not one of log_loss"),
        ("attention_at: stages", "needs depth full"),
        ("weights: [hub, random]", "give one value"),
    ],
)
def test_refusals(load, text, message):
    with pytest.raises(InputError, match=r"space\.yaml") as error:
        load(text)
    assert message in str(error.value)


def test_override_refusals():
    with pytest.raises(InputError, match="KEY=VALUE"):
        load_space("auto", ["epochs"])
    with pytest.raises(InputError, match='--set: epocs: unknown key; did you mean "epochs"'):
        load_space("auto", ["epocs=3"])


def test_a_change_restarts_only_the_settings_whose_condition_it_turns():
    space = load_space("auto")
    head = space.first(PLANNED).model_copy(update={"dropout": 0.1, "lr": 0.009})
    deeper = space.varied(head, {"depth": "tail"})
    assert (deeper.dropout, deeper.lr, deeper.image_size) == (0.1, 3e-4, 160)
    assert space.varied(head, {"activation": "tanh"}).lr == 0.009


def test_only_a_built_in_spaces_backbones_may_be_skipped(load):
    assert load("extends: lgf-cbam").options.search.skip_unavailable
    assert not load("extends: lgf-cbam", "backbone=vgg16").options.search.skip_unavailable


def test_every_choice_loads():
    tables = [table for table in vars(choices).values() if isinstance(table, choices.Choices)]
    assert all(table.load(name) is not None for table in tables for name in table)
