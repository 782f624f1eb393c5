import pytest
import timm
import torch

from custom_nets.errors import InputError
from custom_nets.nets import PSTUNet, TAMUNet
from custom_nets.nets.optimized import precision
from custom_nets.nets.swin import SwinEncoder
from custom_nets.nets.triplet_attention import TripletAttention
from custom_nets.nets.weights import load_weights, save_weights

SMALL_PST = {
    "fine_embed_dim": 8,
    "coarse_embed_dim": 8,
    "fine_depths": (2, 1),
    "coarse_depths": (2, 1),
    "fused_channels": (8, 8),
    "full_resolution_channels": 4,
}


@pytest.mark.parametrize(
    ("build", "parameters"),
    [
        (TAMUNet, 15_880_371),
        (lambda: TAMUNet(attention=False, separable_decoder=False), 24_891_267),
        (lambda: TAMUNet(separable_encoder=True), 2_842_062),
        (lambda: PSTUNet(out_channels=1), 171_441_329),
    ],
)
def test_parameter_counts_of_the_papers_networks(build, parameters):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in build().parameters()) == parameters


@pytest.mark.parametrize("switches", [{}, {"fusion": False}, {"activation": "relu", "norm": "batch"}])
def test_pst_unet_trains_every_parameter_and_infers_with_one_head(switches):
    network, image = PSTUNet(**SMALL_PST, **switches), torch.rand(2, 1, 32, 48)
    logits = network(image)
    logits.sum().backward()
    assert logits.shape == (2, 3, 2, 32, 48)
    assert network.eval()(image).shape == (2, 2, 32, 48)
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_invalid_image_size_error_suggests_a_valid_size():
    with pytest.raises(ValueError, match="48x64 would work"):
        PSTUNet(**SMALL_PST)(torch.rand(1, 1, 40, 64))


@pytest.mark.parametrize("gradients", [False, True])
def test_attention_equals_its_definition_by_rotation(gradients):
    torch.manual_seed(0)
    attention, features = TripletAttention().eval(), torch.randn(2, 5, 6, 7, requires_grad=gradients)
    gated = []
    for gate, order in (
        (attention.height_width, (0, 1, 2, 3)),
        (attention.channel_width, (0, 2, 1, 3)),
        (attention.channel_height, (0, 3, 1, 2)),
    ):
        rotated = features.permute(order)
        planes = torch.stack([rotated.amax(1), rotated.mean(1)], dim=1)
        gated.append((rotated * gate.norm(gate.conv(planes)).sigmoid()).permute(torch.tensor(order).argsort().tolist()))
    torch.testing.assert_close(attention(features), sum(gated) / 3)


def test_timm_weights_give_timms_features_and_patch_8_embeds_a_half_size_image():
    reference = timm.models.SwinTransformer(img_size=112, embed_dim=32, depths=(2, 2), num_heads=(1, 2)).eval()
    image = torch.rand(1, 3, 112, 112)
    expected = reference.layers[0](reference.patch_embed(image))
    for patch in (4, 8):
        encoder = SwinEncoder(patch, 32, (2, 2), window=7, drop_path=0).eval()
        encoder.load_timm_weights(reference.state_dict())
        actual = encoder(torch.nn.functional.interpolate(image, scale_factor=patch // 4))[0]
        torch.testing.assert_close(actual, encoder.layers[0].output_norm(expected), atol=1e-4, rtol=1e-4)


def test_vgg16_weights_reach_the_right_layers(monkeypatch):
    features = timm.models.vgg.VGG(timm.models.vgg.cfgs["vgg16"], mlp_ratio=0.01).features
    monkeypatch.setattr(
        "custom_nets.nets.tamunet.download_weights", lambda name: features.state_dict(prefix="features.")
    )
    network, image = TAMUNet(), torch.rand(1, 3, 32, 32)
    network.load_pretrained()
    torch.testing.assert_close(torch.nn.Sequential(*network.encoder)(image), features[:-1](image))


def test_download_error_names_the_pretrained_option(monkeypatch):
    def raise_connection_error(*arguments, **keywords):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_connection_error)
    with pytest.raises(InputError, match="no route.*--pretrained false"):
        PSTUNet(**SMALL_PST).load_pretrained()


def test_weights_load_strictly(tmp_path):
    save_weights(PSTUNet(**SMALL_PST), tmp_path / "model.pt")
    with pytest.raises(InputError, match="does not match the network"):
        load_weights(PSTUNet(**SMALL_PST, fusion=False), tmp_path / "model.pt")


@pytest.mark.parametrize("native", [False, True])
def test_a_cpu_autocasts_only_with_native_bfloat16(monkeypatch, native):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    with precision.autocast(torch.device("cpu"), amp=True):
        assert torch.is_autocast_enabled("cpu") == native
