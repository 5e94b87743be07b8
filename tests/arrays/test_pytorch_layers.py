"""`t81.arrays.torch`, where PyTorch is installed."""

import copy
import io

import pytest

from t81 import arrays as mx

torch = pytest.importorskip("torch")
nn = torch.nn

from t81.arrays.torch import MXLinear, replace_linear_layers  # noqa: E402


def network(seed=0):
    torch.manual_seed(seed)
    shared = nn.Linear(40, 40, bias=False)
    return nn.Sequential(nn.Linear(70, 40), nn.ReLU(), shared, shared, nn.Linear(40, 3))


def assert_same(found, expected):
    assert found.dtype == expected.dtype
    assert torch.equal(found.view(torch.uint8), expected.view(torch.uint8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_layer_adds_its_bias_to_the_oracles_product(dtype):
    model, x = network().to(dtype), torch.randn(70, 2, 3, dtype=dtype).permute(1, 2, 0)
    weight, bias = model[0].weight, model[0].bias
    options = {"scale_rule": "rceil", "backend": "oracle"}
    sides = mx.quantize(x, "mxfp8_e4m3", **options), mx.quantize(weight, "mxfp4", **options).T
    product = torch.from_numpy(mx.matmul(*sides, "ace", backend="oracle"))
    replace_linear_layers(
        model, "mxfp4", activations="mxfp8_e4m3", scale_rule="rceil", accumulate="ace"
    )
    assert_same(model[0](x), (product + bias.float()).to(dtype))


def test_whole_numbers_give_pytorchs_own_result():
    model, x = nn.Sequential(nn.Linear(70, 9)), torch.randint(-4, 5, (3, 70)).float()
    for parameter in model.parameters():
        parameter.data.random_(-4, 5)
    expected = model(x)
    replace_linear_layers(model, "mxfp4")
    assert_same(model(x), expected)


def test_shared_layers_stay_shared_and_skipped_ones_stay():
    model = network()
    assert list(replace_linear_layers(model, "mxfp4", skip="4")) == ["0", "2", "3"]
    assert model[2] is model[3] and type(model[2]) is MXLinear and type(model[4]) is nn.Linear


def test_a_refusal_leaves_the_model_as_it_was():
    model = network()
    model[4].double()
    for options, message in [
        ({}, "found float64"),
        ({"skip": ["typo"]}, "matches 'typo'"),
        ({"skip": "*"}, "to replace, found none"),
        ({"activations": "mxint8", "accumulate": "ace"}, "that ACE can express"),
    ]:
        with pytest.raises((mx.Fault, ValueError), match=message):
            replace_linear_layers(model, "mxfp4", **options)
    assert MXLinear not in map(type, model)


def test_copies_and_saved_states_keep_the_weights():
    model, other, x, file = network(), network(seed=1), torch.randn(2, 70), io.BytesIO()
    for each in (model, other):
        replace_linear_layers(each, "nvfp4")
    torch.save(model.state_dict(), file)
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_same(other(x), model(x))
    assert_same(copy.deepcopy(model)(x), model(x))


def test_training_is_refused():
    model, x = network(), torch.randn(2, 70)
    replace_linear_layers(model, "mxfp4")
    y = model(x.clone().requires_grad_())
    assert_same(y, model(x))
    with pytest.raises(NotImplementedError, match="no gradient"):
        y.sum().backward()


def test_pytorchs_own_transformer_runs_without_its_fast_path(request):
    torch.backends.mha.set_fastpath_enabled(False)
    request.addfinalizer(lambda: torch.backends.mha.set_fastpath_enabled(True))
    model = nn.TransformerEncoderLayer(32, 2, 64, dropout=0.0, batch_first=True).eval()
    x = torch.randn(1, 4, 32)
    assert list(replace_linear_layers(model, "mxfp4")) == ["linear1", "linear2"]
    with torch.no_grad():
        assert model(x).isfinite().all()


def test_a_compiled_model_calls_the_layers():
    model, x = network(), torch.randn(2, 70)
    replace_linear_layers(model, "mxfp4")
    assert_same(torch.compile(model, backend="eager")(x), model(x))
