import pytest
import torch

from ding.rl_utils.returns import fold_n_step, gae, masks, td_target


def column(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype)[:, None]


def window_masks(terminated, truncated, gamma, edge=None, **options):
    edge = edge or [0] * (len(terminated) - 1) + [1]
    return masks(*(column(flags, torch.bool) for flags in (terminated, truncated, edge)), gamma, **options)


def target(rewards, next_values, mask, gamma):
    """Each next observation is its own value."""
    return td_target(*fold_n_step(column(rewards), column(next_values), mask, gamma)).item()


@pytest.mark.parametrize(("terminated", "truncated", "expected"), [(0, 1, 10), (1, 0, 1), (1, 1, 1)])
def test_only_a_time_limit_keeps_the_bootstrap(terminated, truncated, expected):
    mask = window_masks([terminated], [truncated], 0.9)
    assert target([1], [10], mask, 0.9) == pytest.approx(expected)
    assert gae(column([1]), column([0]), column([10]), mask, 0.9, 0.95).item() == pytest.approx(expected)


def test_ignore_done_bootstraps_a_termination_but_does_not_cross_it():
    assert target([1, 100], [10, 0], window_masks([1, 0], [0, 0], 0.9, ignore_done=True), 0.9) == pytest.approx(10)


@pytest.mark.parametrize(("edge", "expected"), [([0, 0, 1], 2.75), ([0, 1, 1], 3.5), ([1, 0, 1], 5)])
def test_a_window_that_is_cut_short_bootstraps_early(edge, expected):
    assert target([1, 1, 1], [8, 8, 8], window_masks([0] * 3, [0] * 3, 0.5, edge), 0.5) == expected


def test_n_step_returns_stop_at_a_truncation():
    assert target([1, 1, 100], [-1, 8, -1], window_masks([0, 0, 0], [0, 1, 0], 0.5), 0.5) == 3.5


@pytest.mark.parametrize("length", [1, 2, 7, 33])
def test_gae_and_n_step_equal_their_definitions(length):
    torch.manual_seed(length)
    gamma, lambda_, batch = 0.9, 0.8, 20
    reward, value, next_value = torch.randn(3, length, batch)
    terminated, truncated, edge = torch.rand(3, length, batch) < 0.08
    edge[-1] = True
    mask = masks(terminated, truncated, edge, gamma)

    advantage, n_step = torch.zeros(length, batch), torch.zeros(batch)
    for b in range(batch):
        ends = [t for t in range(length) if terminated[t, b] or truncated[t, b] or edge[t, b]]
        tail = [0 if terminated[t, b] else gamma * next_value[t, b] for t in range(length)]
        n_step[b] = sum(gamma**t * reward[t, b] for t in range(ends[0] + 1)) + gamma ** ends[0] * tail[ends[0]]
        for start in range(length):
            for t in range(start, min(end for end in ends if end >= start) + 1):
                advantage[start, b] += (gamma * lambda_) ** (t - start) * (reward[t, b] + tail[t] - value[t, b])

    torch.testing.assert_close(gae(reward, value, next_value, mask, gamma, lambda_), advantage)
    torch.testing.assert_close(td_target(*fold_n_step(reward, next_value, mask, gamma)), n_step)
    on_host = masks(terminated.numpy(), truncated.numpy(), edge.numpy(), gamma)
    folded = fold_n_step(reward.numpy(), next_value.numpy(), on_host, gamma)
    torch.testing.assert_close(td_target(*map(torch.from_numpy, folded)), n_step)


def test_shapes_that_would_broadcast_are_refused():
    with pytest.raises(ValueError, match=r"next_value \[3, 1\]"):
        td_target(torch.ones(3), torch.ones(3), torch.ones(3, 1))
