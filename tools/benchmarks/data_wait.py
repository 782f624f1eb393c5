"""Prints the fraction of training spent loading data: python -m tools.benchmarks.data_wait BUNDLE OUTPUT [DATA]."""

import sys

from ignite.engine import Events
from ignite.handlers import Timer
from monai.bundle import create_workflow

from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY

if __name__ == "__main__":
    bundle, output, *data = sys.argv[1:]
    settings = {"epochs": 1, "samples_per_epoch": 320, "frozen_epochs": 0, "pretrained": False, "output_dir": output}
    settings |= (
        {"dataset_dir": data, "samples_per_epoch": 96, "validation_share": 0} if data else {"simulated_patients": 5}
    )
    workflow = create_workflow(config_file=str(SHIPPED_BUNDLES_DIRECTORY / bundle / "configs/train.json"), **settings)
    trainer = workflow.parser.get_parsed_content("train::trainer")
    data_timer, step_timer = (
        Timer().attach(trainer, start=Events.EPOCH_STARTED, resume=begin, pause=end)
        for begin, end in (
            (Events.GET_BATCH_STARTED, Events.GET_BATCH_COMPLETED),
            (Events.ITERATION_STARTED, Events.ITERATION_COMPLETED),
        )
    )
    workflow.run()
    print(f"\n{data_timer.total / (data_timer.total + step_timer.total):.0%}")
