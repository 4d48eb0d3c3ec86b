import dataclasses
import json

import flax.linen as nn
import jax
import numpy as np
import pytest
from toy import Toy
from toy_runs import SMALL, STEPS, figures, saved

import rtsjax
from rtsjax import evaluate, export, train
from rtsjax.env import observation_shapes
from rtsjax.exporting import agreement, formats
from rtsjax.nets.config import Lora
from rtsjax.nets.layers import Layer, Normed
from rtsjax.nets.weights import add_lora, by_name, merge_lora, split_lora
from rtsjax.policy import Policy
from rtsjax.portable.quantize import FORMATS, roundtrip
from rtsjax.training import warm_start
from rtsjax.training.presets import train_config

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")

# At width 32 some matrices are large enough to be quantised.
TOY = [*(key for key in SMALL if "width" not in key), "devices=1"]
TUNE = ["lora.rank=2", "lora.scale=0.5", "lora.quantize=nf4", f"total_steps={24 * STEPS}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, request):
    """`base`, an export with random weights, and `tuned`, a LoRA run over it."""
    folder = tmp_path_factory.mktemp("lora")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RTSJAX_CONFIGS", str(request.config.rootpath / "tests" / "toy"))
        settings, env = train_config([*TOY, "model.depth=1"])
        blank = Policy("base", None, env.spec, dataclasses.asdict(settings))
        params = blank.network.initial_params(7, observation_shapes(env))
        formats.write_orbax(folder / "base", dataclasses.replace(blank, stored=params))
        assert tune(folder, "tuned") == 0
    return folder


def tune(folder, name, *extra):
    return train.main([*TOY, *TUNE, f"init={folder / 'base'}", f"run_dir={folder / name}", *extra])


@pytest.fixture(scope="module")
def base(folder):
    return rtsjax.load(folder / "base")


@pytest.fixture(scope="module")
def tuned(folder):
    return rtsjax.load(folder / "tuned")


@pytest.fixture(scope="module")
def scene():
    return jax.jit(Toy().reset)(jax.random.split(jax.random.key(0), 16), None)


def act(policy, scene):
    return policy.act(scene[1], jax.random.key(0), temperature=0)


def chance_to_hit(policy, scene):
    marked = scene[1].pairs[..., 0]
    return (np.exp(act(policy, scene).log_probs["target"])[:, :, 1:] * marked).sum(axis=2).mean()


def first_weights(folder, *keys):
    arguments = [*TOY, f"init={folder / 'base'}", f"run_dir={folder / 'new'}", *keys]
    settings, env = train_config(arguments)
    return warm_start.initial_params(settings, env, rtsjax.load(folder / "base").network)


def test_lora_starts_equal_to_its_base(folder, base, scene):
    stored = first_weights(folder, "lora.rank=3")
    under, adapter = split_lora(stored)
    np.testing.assert_equal(under, base.params)
    assert adapter["slot/a"].shape == (32, 3) and adapter["slot/a"].all()
    assert adapter["head_target/nothing/b"].shape == (3, 1)
    started = dataclasses.replace(base, stored=stored)
    np.testing.assert_equal(*(jax.device_get(act(each, scene)) for each in (started, base)))


def test_training_moves_the_policy_and_no_bit_of_the_quantised_base(base, tuned, scene):
    under, adapter = split_lora(tuned.stored)
    for name, leaf in by_name(base.params).items():
        assert by_name(under)[name].tobytes() == roundtrip(leaf, "nf4").tobytes()
    assert (under["slot"]["kernel"] != base.params["slot"]["kernel"]).mean() > 0.9
    assert adapter["scale"] == 0.5
    assert chance_to_hit(base, scene) < 0.3 < 0.7 < chance_to_hit(tuned, scene)


def test_folded_and_unfolded_outputs_agree(tuned, scene, monkeypatch):
    under, adapter = split_lora(tuned.stored)
    folded, met = act(tuned, scene), set()

    def beside(x, kernel, bias=None, then=lambda x: x):
        """Apply a layer's adapter on its own."""
        path = read[id(kernel)][0]
        met.add(f"{path}/a")
        rows = x.unit * x.scale if isinstance(x, Normed) else x
        product = rows @ kernel + 0.5 * ((rows @ adapter[f"{path}/a"]) @ adapter[f"{path}/b"])
        return then(product if bias is None else product + bias)

    def named(layer, inputs, width, name, scale=1.0):
        kernel, bias = weights(layer, inputs, width, name, scale)
        path = "/".join([*layer.path, name])
        if name == "score":  # It is applied as a vector, and so is folded by hand.
            met.add(f"{path}/a")
            kernel += 0.5 * adapter[f"{path}/a"] @ adapter[f"{path}/b"]
        read[id(kernel)] = path, kernel
        return kernel, bias

    read, weights = {}, Layer.weights
    monkeypatch.setattr(Layer, "weights", nn.nowrap(named))
    for module in ("layers", "heads"):
        monkeypatch.setattr(f"rtsjax.nets.{module}.affine", beside)
    apart = jax.jit(tuned.network.apply)({"params": under}, scene[1], action=folded.action)
    assert met == {name for name in adapter if name.endswith("/a")}
    for field in ("log_probs", "value", "win_logit"):
        for ours, theirs in zip(
            *(jax.tree.leaves(getattr(each, field)) for each in (folded, apart)), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_a_fold_worked_by_hand():
    layer = {"kernel": np.eye(2), "bias": np.ones(2)}
    adapter = {"scale": 0.5, "x": {"a": np.array([[1], [2]]), "b": np.array([[4, 6]])}}
    folded = merge_lora({"x": layer, "y": layer, "lora": adapter})
    np.testing.assert_equal(folded, {"x": layer | {"kernel": [[3, 3], [4, 7]]}, "y": layer})


@pytest.mark.parametrize(
    ("keys", "layers"),
    [
        ("lora.layers=[slot,critic*] lora.heads=[]", "slot critic critic_out"),
        ("lora.layers=[] lora.heads=[style]", "head_style/logits head_style/embedding"),
        ("lora.layers=[encoder/*_in] lora.heads=[]", "encoder/entities_0_in encoder/seats_0_in"),
    ],
)
def test_layers_and_heads_choose_what_gets_an_adapter(folder, keys, layers):
    _, adapter = split_lora(first_weights(folder, "lora.rank=1", *keys.split()))
    assert {name[:-2] for name in adapter.keys() - {"scale"}} == set(layers.split())


def test_a_lora_run_resumes_bit_for_bit_but_not_with_another_rank(folder, tuned, capsys):
    assert tune(folder, "paused", "max_minutes=0.000001") == 0
    assert saved(folder / "paused") == [1]
    assert tune(folder, "paused", "lora.rank=3") == 2
    assert "lora.rank" in capsys.readouterr().err
    gone = (folder / "base").rename(folder / "gone")
    status = tune(folder, "paused")
    gone.rename(folder / "base")
    assert status == 0
    assert figures(folder / "paused") == figures(folder / "tuned")
    np.testing.assert_equal(rtsjax.load(folder / "paused").stored, tuned.stored)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("init=null", "lora.rank needs a policy to start from"),
        ("lora.rank=-1", "lora.rank must be from 0 to 4096"),
        ("lora.rank=0", "lora.scale does nothing without adapters"),
        ("lora.scale=0", "lora.scale must be at least"),
        ("lora.quantize=int4", "lora.quantize must be one of"),
        ("lora.layers=[decoder]", "lora.layers: 'decoder' matches none of"),
        ("lora.heads=[aim]", "each of lora.heads must be one of target, style"),
        ("lora.layers=[] lora.heads=[]", "nothing would learn"),
        ("lora.ranks=2", "Did you mean lora.rank?"),
    ],
)
def test_a_bad_key_gets_one_message(folder, capsys, keys, message):
    assert tune(folder, "bad", *keys.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (folder / "bad").exists()


@pytest.fixture
def exported(folder, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(agreement, "own_positions", lambda _: [scene[1]])

    def command(name, *keys, run=folder / "tuned"):
        assert export.main([f"run={run}", "format=orbax", f"out={tmp_path / name}", *keys]) == 0
        return tmp_path / name

    return command


@pytest.mark.parametrize("bits", ["fp32", "nf4"])
def test_an_export_is_an_ordinary_policy_with_the_adapter_folded_in(exported, tuned, bits):
    copy = rtsjax.load(path := exported("copy", f"quantize={bits}"))
    np.testing.assert_equal(copy.stored, tuned.params)  # Its base is in nf4 already.
    parts = "env", "model", "temperature", "search"
    batch = {key: tuned.config["algo"][key] for key in ("games", "rollout", "minibatches")}
    assert copy.config == {part: tuned.config[part] for part in parts} | {"algo": batch}
    settings, env = train_config([*TOY, f"init={path}", f"run_dir={path}_next"])
    np.testing.assert_equal(warm_start.initial_params(settings, env, copy.network), tuned.params)


def test_quantising_rounds_the_base_and_keeps_the_adapter(exported, tuned):
    under, adapter = split_lora(tuned.stored)
    kernel = rtsjax.load(exported("copy", "quantize=nf3")).params["slot"]["kernel"]
    change = 0.5 * adapter["slot/a"] @ adapter["slot/b"]
    np.testing.assert_allclose(
        kernel - change, roundtrip(under["slot"]["kernel"], "nf3"), atol=1e-6
    )


def test_stablehlo_has_the_adapter_folded_in(exported, base, tuned, scene):
    decide = formats.read_stablehlo(exported("policy.hlo", "format=stablehlo", "quantize=nf4"))
    noise = np.zeros(act(base, scene).action.shape, np.float32)
    action, _ = decide(scene[1], noise, np.float32(0), None)
    np.testing.assert_array_equal(action, act(tuned, scene).action)
    assert (action != act(base, scene).action).any()


def test_an_nf4_export_holds_its_own_against_its_source(exported, tmp_path):
    source = exported("source")
    small = exported("small", "quantize=nf4", run=source)
    assert (
        rtsjax.load(small).params["slot"]["kernel"] != rtsjax.load(source).params["slot"]["kernel"]
    ).any()
    out = tmp_path / "results.json"
    assert evaluate.main(["env=toy", f"agents=[{small},{source}]", "games=200", f"out={out}"]) == 0
    result = json.loads(out.read_text())["results"][0]
    assert result["wins"] + result["draws"] / 2 >= 0.4 * 200


@pytest.mark.parametrize("bits", FORMATS)
def test_a_quantised_base_is_not_changed_by_quantising_it_again(bits):
    kernel = np.random.default_rng(0).normal(size=(301, 257)).astype(np.float32)
    stored = add_lora({"x": {"kernel": kernel}}, Lora(rank=1, quantize=bits), seed=0)
    once = stored["x"]["kernel"]
    assert (once != kernel).any() == (bits != "fp32")
    assert roundtrip(once, bits).tobytes() == once.tobytes()


def test_an_adapter_fits_its_base_whatever_its_critic(base, tuned):
    stored = add_lora(
        base.params | {"critic_of_hit": base.params["critic_out"]}, Lora(rank=1), seed=0
    )
    stored["critic"]["bias"] = stored["critic"]["bias"] + 1
    model, lora = base.config["model"] | {"values": "each"}, dataclasses.asdict(Lora(rank=1))
    settings = tuned.config | {"model": model, "lora": lora}
    other = dataclasses.replace(tuned, stored=stored, config=settings)
    formats.check_adapter("adapters.2", other, base, "int8")
    stored["slot"]["bias"] = stored["slot"]["bias"] + 1e-4
    with pytest.raises(rtsjax.UserError, match="trained over other weights"):
        formats.check_adapter("adapters.2", other, base, "int8")
