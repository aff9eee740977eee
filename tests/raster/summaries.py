"""Comparison of two rasters through the statistics that they give at samples."""

import pandas as pd


def assert_same_summaries(source, expected, samples):
    pd.testing.assert_frame_equal(
        _compute_summaries(source, samples),
        _compute_summaries(expected, samples),
        check_dtype=False,
        rtol=1e-6,
        atol=1e-6,
    )


def _compute_summaries(source, samples):
    results = (
        source.s2d.fda(samples),
        source.s2d.sda(samples, b=0.45),
        source.s2d.sdo(samples, b=0.45),
    )
    return pd.concat([result.s2d.to_frame() for result in results], axis=1)
