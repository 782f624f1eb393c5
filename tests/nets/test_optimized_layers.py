"""Each optimised layer equals its reference implementation."""

import numpy as np
import pytest
import torch

from custom_nets.nets.optimized import winograd
from custom_nets.nets.optimized.precision import use_precision
from custom_nets.nets.swin import build_swin_blocks
from tools.benchmarks.reference_networks import create_reference_network


def compute_output_and_gradients(module, features):
    features = features.clone().requires_grad_()
    module.zero_grad()
    output = module(features).relu_()
    (output * torch.linspace(-1, 1, output.numel()).view(output.shape)).sum().backward()
    return [output, features.grad, *(parameter.grad for parameter in module.parameters())]


@pytest.mark.parametrize("seed", range(8))
def test_winograd_equals_the_direct_convolution_with_its_gradients(monkeypatch, seed):
    for name, value in (("MIN_TILES", 0), ("MIN_CHANNELS", 0), ("TILES_PER_GROUP", 12)):
        monkeypatch.setattr(winograd, name, value)
    torch.manual_seed(seed)
    batch, in_channels, out_channels, rows, columns = (
        np.random.default_rng(seed).integers(1, [6, 9, 9, 20, 20]).tolist()
    )
    conv, image = winograd.Conv3x3(in_channels, out_channels), torch.randn(batch, in_channels, rows, columns)
    assert conv.is_winograd_faster(image)
    actual = compute_output_and_gradients(conv, image)
    with use_precision(image.device, amp=True, exact=True):
        assert not conv.is_winograd_faster(image)
        torch.testing.assert_close(actual, compute_output_and_gradients(conv, image), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("size", [(8, 8), (3, 2), (10, 13)])
def test_the_swin_block_equals_timms_with_its_gradients(size):
    torch.manual_seed(0)
    optimized, features = build_swin_blocks(16, num_heads=2, window=4, drop_paths=(0, 0)), torch.randn(3, *size, 16)
    reference = create_reference_network(optimized)
    for training in (True, False):
        actual, expected = (
            compute_output_and_gradients(blocks.train(training), features) for blocks in (optimized, reference)
        )
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)


def test_stochastic_depth_drops_whole_images_and_keeps_the_mean():
    torch.manual_seed(0)
    (block,), image = build_swin_blocks(8, num_heads=1, window=2, drop_paths=[0.6]), torch.randn(1, 2, 2, 8)
    torch.nn.init.zeros_(block.mlp.fc2.weight), torch.nn.init.zeros_(block.mlp.fc2.bias)
    changes = block(image.expand(4000, -1, -1, -1)) - image
    assert (changes.flatten(1) == 0).all(1).float().mean() == pytest.approx(0.6, abs=0.03)
    torch.testing.assert_close(changes.mean(0), (block.eval()(image) - image)[0], rtol=0.08, atol=1e-3)


def test_stochastic_depth_gives_every_parameter_a_gradient_when_all_images_are_dropped():
    torch.manual_seed(0)
    (block,), image = build_swin_blocks(8, num_heads=1, window=2, drop_paths=[0.999]), torch.randn(1, 2, 2, 8)
    assert all(gradient is not None for gradient in compute_output_and_gradients(block, image))


def test_a_swin_block_trains_after_inference_mode():
    blocks, tokens = build_swin_blocks(8, 1, 4, (0.0, 0.0)), torch.rand(1, 7, 9, 8)
    with torch.inference_mode():
        blocks.eval()(tokens)
    blocks.train()(tokens).sum().backward()
    assert all(parameter.grad is not None for parameter in blocks.parameters())
