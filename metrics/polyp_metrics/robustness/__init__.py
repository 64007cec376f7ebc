"""Where a segmenter breaks when its frames are edited. See docs/report.md."""

from polyp_metrics.robustness.report import write_report
from polyp_metrics.robustness.scoring import RobustnessResult, score_robustness
from polyp_metrics.robustness.tables import robustness_table
from polyp_metrics.robustness.trackers.scoring import score_clips
from polyp_metrics.robustness.wording import findings

__all__ = ["RobustnessResult", "findings", "robustness_table", "score_clips", "score_robustness", "write_report"]
