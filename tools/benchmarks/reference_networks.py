"""The Plain reference: our networks and weights in eager float32 PyTorch, without optimisations."""

import copy

import torch
from timm.models.swin_transformer import SwinTransformerBlock
from torch import Tensor, nn

from custom_nets.nets.optimized.swin_block import SwinBlock
from custom_nets.nets.optimized.winograd import Conv3x3
from custom_nets.nets.pretrained import ImageNetInput
from custom_nets.nets.triplet_attention import AxisGate, TripletAttention


class RotatingAttention(TripletAttention):
    """As its paper defines it: each gate works on a rotated copy."""

    def forward(self, features: Tensor) -> Tensor:
        def apply_gate(gate: AxisGate) -> Tensor:
            rotated = features.transpose(1, gate.axis).contiguous()
            planes = torch.stack([rotated.max(1).values, rotated.mean(1)], dim=1)
            return (rotated * gate.norm(gate.conv(planes)).sigmoid()).transpose(1, gate.axis).contiguous()

        return (apply_gate(self.height_width) + apply_gate(self.channel_width) + apply_gate(self.channel_height)) / 3


class ReferenceInput(ImageNetInput):
    def forward(self, image: Tensor) -> Tensor:
        return ((image - self.mean) / self.std).contiguous()


REFERENCE_CLASSES = {
    Conv3x3: nn.Conv2d,
    TripletAttention: RotatingAttention,
    ImageNetInput: ReferenceInput,
}


def convert_to_timm_block(block: SwinBlock) -> nn.Module:
    attention = block.attn
    sizes = {
        "num_heads": attention.num_heads,
        "window_size": attention.window,
        "shift_size": attention.shift,
        "drop_path": block.drop_path,
    }
    timm_block = SwinTransformerBlock(
        attention.proj.in_features, (attention.window,) * 2, always_partition=True, dynamic_mask=True, **sizes
    )
    timm_block.load_state_dict(block.state_dict())
    return timm_block.to(attention.offsets.device).train(block.training)


def create_reference_network(network: nn.Module) -> nn.Module:
    network = copy.deepcopy(network).to(memory_format=torch.contiguous_format)
    for name, block in list(network.named_modules()):
        if isinstance(block, SwinBlock):
            network.set_submodule(name, convert_to_timm_block(block))
    for module in network.modules():
        module.__class__ = REFERENCE_CLASSES.get(type(module), type(module))
    return network
