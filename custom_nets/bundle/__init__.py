"""Bundle lookup, config validation and migration, and the workflows that the configs run."""

from custom_nets.lazy_exports import create_lazy_getattr

TARGET_MODULES = {
    "CaseFinder": "input_cases",
    "CohortEvaluator": "evaluator",
    "initialize_config": "config_initialization",
    "load_network": "network_loader",
    "read_training_history": "model",
    "run_evaluation": "evaluate",
    "run_training": "train",
}
"""The names that configs use as `_target_`, each with its submodule."""

__getattr__ = create_lazy_getattr(__name__, TARGET_MODULES)
