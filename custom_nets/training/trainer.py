"""The training engine: MONAI's, with mixed precision on CPUs too, and state that resumes exactly."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import EventEnum, Events
from monai.engines import IterationEvents, SupervisedTrainer
from monai.handlers import LrScheduleHandler, ValidationHandler
from monai.utils import convert_to_tensor
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.optim.lr_scheduler import ReduceLROnPlateau

from custom_nets.errors import InputError
from custom_nets.nets.optimized.precision import autocast, get_autocast_dtype
from custom_nets.training import distributed
from custom_nets.training.loss_mask import compose_with_loss_mask, mask_ignored_logits
from custom_nets.training.weight_average import WeightAverage

KEYS = ("image", "label", "loss_mask")


class HistoryEvents(EventEnum):
    RECORDED = "recorded"
    """The history's last row is complete: at the start, and after every other handler of an epoch's end."""


class Trainer(SupervisedTrainer):
    """Each batch takes one optimiser step at each of `scales`, in `accumulate` chunks to save memory.

    `batch_transforms` run on a whole batch on the device. Stacked heads reach the loss as a list. `history` has one row
    for each finished epoch and, with `validate_start`, one for epoch 0, so the initial weights stay unless beaten.
    With `ema_decay`, the weights that are validated and saved are an exponential moving average.
    """

    def __init__(
        self,
        seed: int,
        amp: bool = True,
        batch_transforms: Sequence[Callable] = (),
        accumulate: int = 1,
        scales: Sequence[float] = (1.0,),
        clip_norm: float | None = None,
        clip_value: float | None = None,
        validate_start: bool = False,
        ema_decay: float = 0.0,
        train_handlers: Sequence[Any] = (),
        **kwargs: Any,
    ) -> None:
        if unused := kwargs.keys() & {"accumulation_steps", "amp_kwargs", "optim_set_to_none"}:
            raise InputError(f"This trainer does not use {min(unused)}. It has `accumulate` and `amp`.")
        super().__init__(decollate=False, non_blocking=True, event_names=[HistoryEvents], **kwargs)
        if getattr(self.data_loader, "persistent_workers", False):
            raise InputError("Persistent workers would draw the same samples in every epoch. Turn them off.")
        self.seed, self.use_mixed_precision, self.accumulate, self.scales = seed, amp, accumulate, scales
        self.batch_transforms = compose_with_loss_mask(batch_transforms, channel_axis=1)
        self.parameters, self.clip_norm, self.clip_value = list(self.network.parameters()), clip_norm, clip_value
        float16 = amp and get_autocast_dtype(self.state.device) == torch.float16
        self.gradient_scaler = torch.amp.GradScaler(self.state.device.type, enabled=float16)
        self.trainable_flags: list[bool] = []
        self.history: list[dict[str, Any]] = []
        self.stateful: dict[str, Any] = {"network": self.network, "gradient_scaler": self.gradient_scaler}
        self.weight_average = WeightAverage(self.network, ema_decay) if ema_decay else None
        self.schedules = [handler for handler in train_handlers if isinstance(handler, LrScheduleHandler)]
        validators = [handler.validator for handler in train_handlers if isinstance(handler, ValidationHandler)]
        self.validator = validators[0] if validators else None
        if self.validator:
            self.validator.add_event_handler(Events.COMPLETED, self.record_score)
        self.add_event_handler(Events.EPOCH_STARTED, self.start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self.finish_epoch)
        self._register_handlers(train_handlers)
        self.add_event_handler(Events.STARTED, self.record_start, validate_start)
        self.add_event_handler(Events.EPOCH_STARTED, self.wrap_network)
        if self.weight_average:
            self.stateful["weight_average"] = self.weight_average
            self.add_event_handler(Events.EPOCH_STARTED, self.weight_average.activate_trained_weights)
        self.add_event_handler(Events.EPOCH_COMPLETED, lambda: self.fire_event(HistoryEvents.RECORDED))

    def run(self) -> None:  # type: ignore[override]
        try:
            super().run()
        except FloatingPointError as error:
            raise InputError(
                f"Training diverged in epoch {self.state.epoch}: the loss or the weights are not finite. "
                "The last good weights are kept. Start again with a lower --learning_rate."
            ) from error

    def record_start(self, validate: bool) -> None:
        if validate and not self.history:
            self.history.append({"epoch": 0, "loss": None, "validation_score": None, "training_s": 0.0})
            if self.validator:
                self.validator.run()
        if self.history:
            self.fire_event(HistoryEvents.RECORDED)

    def record_score(self, validator: Any) -> None:
        if self.history and self.history[-1]["epoch"] == self.state.epoch:
            self.history[-1]["validation_score"] = float(validator.state.metrics[validator.state.key_metric_name])

    def start_epoch(self) -> None:
        self.data_loader.dataset.epoch = self.state.epoch  # type: ignore[union-attr]
        self.network.train()
        self.losses: list[Tensor] = []
        self.started_s = time.monotonic()

    def finish_epoch(self) -> None:
        if self.weight_average:
            self.weight_average.swap_weights()
        distributed.broadcast_buffers(self.network)
        loss = float(np.mean(distributed.gather_from_ranks(torch.stack(self.losses).mean().item())))
        if not (np.isfinite(loss) and all(tensor.isfinite().all() for tensor in self.network.state_dict().values())):
            raise FloatingPointError
        self.state.metrics["loss"] = loss
        training_s = time.monotonic() - self.started_s
        self.history.append(
            {"epoch": self.state.epoch, "loss": loss, "validation_score": None, "training_s": training_s}
        )

    def wrap_network(self) -> None:
        """DistributedDataParallel covers the parameters that are trainable when it is built, so it follows freezing."""
        trainable_flags = [parameter.requires_grad for parameter in self.network.parameters()]
        if trainable_flags != self.trainable_flags:
            self.trainable_flags = trainable_flags
            self.wrapped_network = self.network  # This drops the previous wrapper and its hooks.
            if distributed.get_world_size() > 1:
                self.wrapped_network = DistributedDataParallel(self.network)

    def _iteration(self, engine: SupervisedTrainer, batchdata: dict[str, Tensor]) -> Any:
        seed = int(
            np.random.SeedSequence([self.seed, self.state.iteration, distributed.get_rank()]).generate_state(1)[0]
        )
        torch.manual_seed(seed)
        image, label = self.prepare_batch(batchdata, self.state.device, self.non_blocking, **self.to_kwargs)
        batch = {key: move_to_device(value, image.device) for key, value in batchdata.items() if key not in KEYS[:2]}
        batch |= {"image": image.float(), "label": label.float()}
        batch["loss_mask"] = batch["loss_mask"].float() if "loss_mask" in batch else torch.ones_like(batch["label"])
        batch = self.batch_transforms.set_random_state(seed)(batch)
        tensors = [convert_to_tensor(batch[key]) for key in KEYS]
        steps = [self.run_optimizer_step(*(rescale_images(item, scale) for item in tensors)) for scale in self.scales]
        self.last_step = steps[-1]
        if self.weight_average:
            self.weight_average.update(self.state.iteration)
        self.losses.append(torch.stack([step["loss"] for step in steps]).mean())
        self.state.output = [
            {"image": image, "label": label, "pred": pred, "loss": self.losses[-1]}
            for image, label, pred in zip(*(self.last_step[key] for key in ("image", "label", "pred")), strict=True)
        ]
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def run_optimizer_step(self, image: Tensor, label: Tensor, loss_mask: Tensor) -> dict[str, Tensor]:
        self.optimizer.zero_grad()
        chunks = zip(*(tensor.chunk(self.accumulate) for tensor in (image, label, loss_mask)), strict=True)
        losses, logits = zip(
            *(self.accumulate_gradients(len(chunk[0]) / len(image), *chunk) for chunk in chunks), strict=True
        )
        self.gradient_scaler.unscale_(self.optimizer)
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)
        if self.clip_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.clip_norm)
        if self.clip_value:
            nn.utils.clip_grad_value_(self.parameters, self.clip_value)
        self.gradient_scaler.step(self.optimizer)
        self.gradient_scaler.update()
        pred = torch.cat(logits)
        targets = {"label": label[:, : pred.shape[1]], "loss_mask": loss_mask[:, : pred.shape[1]]}
        return {"image": image, "pred": pred, "loss": torch.stack(losses).sum()} | targets

    def accumulate_gradients(
        self, weight: float, image: Tensor, label: Tensor, loss_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the loss times `weight`, and the main head's logits."""
        output = self.state.output = {"image": image, "label": label}
        with autocast(self.state.device, self.use_mixed_precision):
            output["pred"] = self.inferer(image, self.wrapped_network)
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        heads = split_output_heads(output["pred"], label)
        channels = slice(heads[0].shape[1])  # A two-class CT network has no output for cysts.
        label, is_ignored = label[:, channels], loss_mask[:, channels] < 0.5
        logits = [mask_ignored_logits(head.float(), is_ignored) for head in heads]
        output["loss"] = self.loss_function(logits if len(heads) > 1 else logits[0], label * ~is_ignored).mean()
        self.fire_event(IterationEvents.LOSS_COMPLETED)
        self.gradient_scaler.scale(output["loss"] * weight).backward()
        return output["loss"].detach() * weight, heads[0].detach()

    @property
    def best(self) -> dict[str, Any]:
        """The first row with the highest validation score or, without validation, the last row."""
        scored = [row for row in self.history if row["validation_score"] is not None]
        return max(scored, key=lambda row: row["validation_score"]) if scored else self.history[-1]

    def get_resume_state(self) -> dict[str, Any]:
        plateaus = [
            handler.lr_scheduler.state_dict()
            for handler in self.schedules
            if isinstance(handler.lr_scheduler, ReduceLROnPlateau)
        ]
        state = {"history": self.history, "optimizer": self.optimizer.state_dict(), "plateaus": plateaus}
        return state | {name: component.state_dict() for name, component in self.stateful.items()}

    def load_resume_state(self, state: dict[str, Any]) -> None:
        """A schedule that needs no scores is replayed, so that it fits a run that has been extended."""
        for name, component in self.stateful.items():
            if state.get(name):
                component.load_state_dict(state[name])
        self.history = state["history"]
        self.state.epoch = self.history[-1]["epoch"]
        self.state.iteration = self.state.epoch * self.state.epoch_length
        plateaus = list(state.get("plateaus", ()))
        rates = {} if plateaus else {"param_groups": self.optimizer.state_dict()["param_groups"]}
        self.optimizer.load_state_dict(state["optimizer"] | rates)
        for handler in self.schedules:
            if isinstance(handler.lr_scheduler, ReduceLROnPlateau):
                handler.lr_scheduler.load_state_dict(plateaus.pop(0))
                continue
            with warnings.catch_warnings(action="ignore"):
                for _ in range(self.state.epoch if handler.epoch_level else self.state.iteration):
                    handler.lr_scheduler.step()


def split_output_heads(output: Tensor | Sequence[Tensor], label: Tensor) -> list[Tensor]:
    """The main head comes first."""
    if not isinstance(output, Tensor):
        return list(output)
    return list(output.unbind(1)) if output.ndim > label.ndim else [output]


def move_to_device(value: Any, device: torch.device) -> Any:
    """A scalar for each sample stays on the host, where reading it does not wait for the device."""
    return value.to(device, non_blocking=True) if isinstance(value, Tensor) and value.ndim > 1 else value


def rescale_images(images: Tensor, scale: float) -> Tensor:
    return images if scale == 1 else functional.interpolate(images, scale_factor=scale, mode="bilinear")
