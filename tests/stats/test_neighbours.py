import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import xspatial2d as s2d
from tests import oracle
from tests.helpers import make_points


@settings(max_examples=40)
@given(
    seed=st.integers(0, 999),
    k=st.integers(1, 12),
    lattice_size=st.sampled_from([6, 9, 1000]),
    is_geographic=st.booleans(),
)
def test_neighbours_match_oracle_with_ties_and_duplicates(seed, k, lattice_size, is_geographic):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(lattice_size, size=(2, 50)) * 20 / lattice_size
    table = make_points(
        x, y, 4326 if is_geographic else 32750, observed=rng.normal(size=50), zero=0
    )

    merged = table.groupby([x, y])["observed"].mean()
    row_locations = merged.index.get_indexer(list(zip(x, y, strict=True)))
    location_x, location_y = np.transpose(merged.index.tolist())
    means = merged.to_numpy()
    neighbours = oracle.find_nearest_neighbours(location_x, location_y, means, k, is_geographic)

    assert_allclose(
        s2d.dsi(table, models="zero", k=k).moran_response,
        oracle.compute_moran(means, neighbours),
        atol=1e-12,
    )
    assert_allclose(
        s2d.dg(table, models="zero", k=k).geocomplexity_response,
        oracle.compute_geocomplexity(means, neighbours)[row_locations],
        atol=1e-12,
    )
