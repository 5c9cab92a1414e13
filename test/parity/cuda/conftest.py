import random

import pytest

pytest.register_assert_rewrite("gpu")

from gpu import CARDS, GpuPlan  # noqa: E402


@pytest.fixture
def gpu_plan(compile_plan, request):
    """Like compile_plan. The test's name chooses the card, and the order in which warps run."""
    rng = random.Random(request.node.name)
    settings = rng.choice(CARDS) | {"seed": rng.getrandbits(31)}
    print("emulator:", settings)

    def on_gpu(*arguments):
        plan = compile_plan(*arguments)
        return GpuPlan(plan.path, plan.ranks, settings | {"devices": plan.ranks})

    return on_gpu
