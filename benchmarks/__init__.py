"""Speed and memory, as ratios to baselines that are measured in the same run."""

import tembr  # noqa: F401 (it turns telemetry off before a peer imports ONNX Runtime)
