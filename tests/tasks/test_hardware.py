from types import SimpleNamespace

import pytest
import torch

from storage.errors import SettingsError
from tasks.embed.packed import Dense
from tasks.hardware import choose_device, onednn_dtypes


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_is_present_but_cant_run_is_passed_over_or_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device("auto", "train.device", ("cuda",)).type == "cpu"
    with pytest.raises(SettingsError, match=r"train\.device is cuda, which the installed torch can't run on"):
        choose_device("cuda", "train.device", ("cuda",))


@pytest.mark.parametrize("missing", ["_is_avx512_supported", "_is_avx512_bf16_supported", "mkldnn"])
def test_without_one_of_torchs_private_calls_layers_run_in_plain_fp32(monkeypatch, missing):
    monkeypatch.setattr(torch.cpu, "_is_avx512_supported", lambda: True)
    if missing == "mkldnn":
        monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    else:
        monkeypatch.delattr(torch.cpu, missing)
    layer, rows = torch.nn.Linear(4, 3).requires_grad_(False), torch.randn(5, 4)
    assert onednn_dtypes() == []
    assert torch.equal(Dense(torch.float32, layer)(rows), layer(rows))


def test_with_avx512_a_layer_goes_through_onednn_and_gives_the_same_products(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_supported", lambda: True)
    layer, rows = torch.nn.Linear(4, 3).requires_grad_(False), torch.randn(5, 4)
    dense = Dense(torch.float32, layer, then_gelu=True)
    assert dense.weight.is_mkldnn
    torch.testing.assert_close(dense(rows), torch.nn.functional.gelu(layer(rows)))
