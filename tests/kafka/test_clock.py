from monitor.kafka.clock import FeedClock

FUTURE = 10**9


def test_a_leap_counts_once_it_is_confirmed():
    clock, seen = FeedClock("a", leap=10), []
    for times in ([100, 101], [FUTURE], [102], [103, FUTURE], [104], [500], [501]):
        clock.add("a", times)
        seen.append(clock.latest["a"])
    assert seen == [101, 101, 102, 103, 104, 104, 501]


def test_wrong_times_that_confirm_each_other_are_undone_by_another_partition():
    clock = FeedClock("abc", leap=10)
    clock.add("a", [FUTURE, FUTURE])
    clock.add("b", [100, 105])
    clock.add("c", [100, 101])
    clock.correct("c")
    assert clock.latest == {"a": 101, "b": 105, "c": 101}
