"""Features: numbers per bar, each known by that bar's close."""

from .feature import DEFAULT_FEATURES, Feature, FeatureRequest
from .registry import feature_names, load_plugin, register_feature

__all__ = [
    "DEFAULT_FEATURES",
    "Feature",
    "FeatureRequest",
    "feature_names",
    "load_plugin",
    "register_feature",
]
