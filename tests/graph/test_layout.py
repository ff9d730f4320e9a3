from itertools import combinations

import numpy as np
import pytest

from causal_estimators.graph._layout import lay_out


@pytest.mark.parametrize("n_nodes", [10, 150])
def test_no_edges_of_a_tree_cross(n_nodes):
    rng = np.random.default_rng(n_nodes)
    edges = [(int(rng.integers(max(1, i // 3))), i) for i in range(1, n_nodes)]
    at = lay_out(np.full((n_nodes, 2), 20.0), edges).centres
    for (a, b), (c, d) in combinations(edges, 2):
        if at[a][0] == at[c][0]:
            assert (at[a][1] - at[c][1]) * (at[b][1] - at[d][1]) >= 0
