"""User-defined config targets. The handlers record the engine's state in `RECORDED`."""

from collections import defaultdict

from ignite.engine import Events
from monai.inferers import SimpleInferer
from monai.transforms import Transform

RECORDED = defaultdict(list)


class ConstantImaged(Transform):
    """Replaces the image with a constant."""

    def __call__(self, data):
        return data | {"image": data["image"] * 0 + 0.25}


class RecordingHandler:
    def attach(self, engine):
        engine.add_event_handler(
            Events.ITERATION_STARTED, lambda: RECORDED["lr"].append(engine.optimizer.param_groups[-1]["lr"])
        )
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: RECORDED["output"].append(engine.state.output))
        RECORDED["trainer"].append(engine)


class OutputRecorder:
    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: RECORDED["output"].append(engine.state.output))


class ZeroInputInferer(SimpleInferer):
    def __call__(self, inputs, network):
        return super().__call__(0 * inputs, network)
