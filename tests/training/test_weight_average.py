import pytest
import torch

from custom_nets.training.weight_average import WeightAverage


def test_network_holds_the_average_between_epochs_and_the_trained_weights_during_them():
    network = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    network.weight.zero_()
    average = WeightAverage(network, decay=0.9)
    average.activate_trained_weights()
    network.weight.fill_(1)
    average.update(step=1000)
    average.swap_weights()
    assert network.weight.item() == pytest.approx(0.1)
    average.activate_trained_weights()
    assert network.weight.item() == 1
