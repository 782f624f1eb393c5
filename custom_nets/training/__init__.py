"""Training: patients, samples, losses, the Ignite engine with its handlers, and run directories."""

from custom_nets.lazy_exports import create_lazy_getattr

TARGET_MODULES = {
    "BackgroundBiasInitializer": "ct.bias_initialization",
    "BatchNormFreezeHandler": "handlers",
    "CTCropDataset": "ct.crop_dataset",
    "CheckpointHandler": "handlers",
    "EarlyStoppingHandler": "handlers",
    "EncoderFreezeHandler": "handlers",
    "HardNegativeMiner": "ct.hard_negative_mining",
    "KeyMetric": "validation",
    "PatientSplit": "data_split",
    "PlanarDataset": "nm.planar_dataset",
    "PostprocessBatchd": "validation",
    "ProgressHandler": "handlers",
    "RunDirectory": "run_directory",
    "SelfTrainingHandler": "ct.self_training",
    "StructureLoss": "losses",
    "Trainer": "trainer",
    "build_parameter_groups": "parameter_groups",
    "get_start_method": "random_dataset",
    "get_worker_count": "random_dataset",
    "prepare_validation_batch": "validation",
}
"""The names that configs use as `_target_`, each with its submodule."""

__getattr__ = create_lazy_getattr(__name__, TARGET_MODULES)
