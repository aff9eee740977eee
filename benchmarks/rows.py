"""Rows of the table of results."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Row:
    job: str
    measurement: str
    reference: str = ""
    result: str = ""
    target: str = ""
    meets_target: bool = True

    def format_markdown(self):
        target = self.target if self.meets_target else f"{self.target}, **missed**"
        cells = self.job, self.measurement, self.reference, self.result, target
        return f"| {' | '.join(cells)} |"


def format_duration(seconds):
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1000:.3g} ms"


def build_duration_row(job, seconds, *, max_seconds=None):
    row = Row(job=job, measurement=format_duration(seconds))
    if max_seconds is None:
        return row
    return replace(row, target=f"< {max_seconds} s", meets_target=seconds < max_seconds)


def build_memory_row(job, seconds, peak_gb, *, max_gb):
    return Row(
        job=job,
        measurement=format_duration(seconds),
        result=f"{peak_gb:.2f} GB",
        target=f"< {max_gb} GB",
        meets_target=peak_gb < max_gb,
    )


def build_speedup_row(job, seconds, peer_name, peer_seconds, *, min_speedup):
    speedup = peer_seconds / seconds
    return Row(
        job=job,
        measurement=format_duration(seconds),
        reference=f"{peer_name}: {format_duration(peer_seconds)}",
        result=f"{speedup:.3g}× faster",
        target=f"{min_speedup}×",
        meets_target=speedup >= min_speedup,
    )


def build_ratio_row(job, seconds, reference_name, reference_seconds, *, max_ratio=None):
    ratio = seconds / reference_seconds
    row = Row(
        job=job,
        measurement=format_duration(seconds),
        reference=f"{reference_name}: {format_duration(reference_seconds)}",
        result=f"{ratio:.3g}× the time",
    )
    if max_ratio is None:
        return row
    return replace(row, target=f"≤ {max_ratio}×", meets_target=ratio <= max_ratio)
