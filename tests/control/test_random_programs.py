from unittest import mock

import pytest
from support.random_programs.compare import check_seed

from xlafront._src.transforms.split import Router


@pytest.mark.parametrize("start", range(0, 400, 20))
def test_interpreted(start):
    for seed in range(start, start + 20):
        check_seed(seed, on_xla=False)


@pytest.mark.parametrize("seed", range(400, 460))
def test_on_xla(seed):
    check_seed(seed, on_xla=True)


def test_it_catches_the_hoisting_of_invariant_effects():
    route = Router.process

    def hoist_effects_too(router, primitive, args, params):
        if not any(router.late(args)):
            return router.parent.process(primitive, args, params)
        return route(router, primitive, args, params)

    with (
        mock.patch.object(Router, "process", hoist_effects_too),
        pytest.raises(AssertionError, match="effects: "),
    ):
        for seed in range(400):
            check_seed(seed, on_xla=False)
