"""From the threads' accounts to a profile."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from hwmon.listener import NoteLog
from hwmon.plan import Sampling
from hwmon.result import KERNEL, Hotspot, Profile, ThreadProfile
from hwmon.session.sampling.results import notes
from hwmon.session.sampling.results.candidates import Candidates
from hwmon.session.sampling.results.hot_lines import HotLines
from hwmon.session.sampling.results.names import PlaceNames
from hwmon.session.sampling.results.paths import Paths
from hwmon.session.sampling.results.wall_time import WallTime
from hwmon.session.sampling.taking.stacks import CUT, IN_KERNEL, OMITTED
from hwmon.session.sampling.taking.thread import ThreadAccount
from hwmon.symbols.names.location import parse_exclusions
from hwmon.symbols.unwinding.places import CodePlace, Stack


def weigh_places(accounts: Iterable[ThreadAccount]) -> Counter[CodePlace]:
    """Every place of every stack, with the samples that pass through it."""
    stacks: Counter[Stack] = Counter()
    for account in accounts:
        stacks.update(account.samples)
        stacks.update({(place,): samples for place, samples in account.lost_innermost.items()})
        stacks.update({stack: 0 for stack, _ in account.times})
    weights: Counter[CodePlace] = Counter()
    for stack, samples in stacks.items():
        for place in stack:
            weights[place] += samples
    return weights


def innermost(accounts: Iterable[ThreadAccount]) -> Counter[CodePlace]:
    places: Counter[CodePlace] = Counter()
    for account in accounts:
        for stack, samples in account.samples.items():
            if stack[0] is not OMITTED:
                places[stack[0]] += samples
        places.update(account.lost_innermost)
    return places


def hot_places(
    samples: Mapping[CodePlace, int], names: PlaceNames, most: int | None = None, by_address: bool = False
) -> tuple[Hotspot, ...]:
    found: Counter[tuple[str, str, int | None]] = Counter()
    for place, count in samples.items():
        named = names.of[place]
        address = 0 if named.function == KERNEL else place.address
        found[named.function, named.object, address if by_address else None] += count
    return tuple(Hotspot(name, path, count, at) for (name, path, at), count in found.most_common(most))


def make_profile(
    profile: Profile, accounts: Sequence[ThreadAccount], names: PlaceNames, plan: Sampling, log: NoteLog
) -> Profile:
    """`profile` says what was sampled, and `names` has every place."""
    samples = innermost(accounts)
    lines = HotLines(samples, names) if plan.per_line else None

    def hotspots(places: Mapping[CodePlace, int]) -> tuple[Hotspot, ...]:
        if lines:
            return lines.top(places, plan.top)
        return hot_places(places, names, plan.top, by_address=not plan.per_function)

    threads = tuple(
        ThreadProfile(a.pid, a.tid, a.comm, a.samples.total(), hotspots(innermost([a])), threads=a.threads)
        for a in accounts
    )
    profile = profile._replace(samples=samples.total(), hotspots=hotspots(samples), threads=threads)
    if lines:
        lines.explain(profile.hotspots, profile.samples, log)
    paths = Paths(names)
    if plan.stacks or plan.whole_program:
        profile = _with_stacks(profile, accounts, names, paths, plan)
    unnamed = _unnamed(accounts, paths)
    if profile.samples:
        profile = profile._replace(unnamed_percent=100 * unnamed.total() / profile.samples)
    notes.about_gaps(unnamed, accounts, names, profile, log)
    return profile._replace(threads=tuple(row for row in profile.threads if row.samples or row.wall_ns))


def _with_stacks(
    profile: Profile, accounts: Sequence[ThreadAccount], names: PlaceNames, paths: Paths, plan: Sampling
) -> Profile:
    running = Counter[Stack]()
    for account in accounts:
        running.update(account.samples)
    if profile.samples:
        cut_short = sum(count for stack, count in running.items() if stack[-1] is CUT)
        profile = profile._replace(cut_short_percent=100 * cut_short / profile.samples)
    if plan.stacks:
        profile = profile._replace(stacks=_folded(accounts, paths))
    if plan.whole_program:
        wall_time = WallTime(accounts, paths)
        profile = wall_time.add_to(profile)
        times = {stack: count * profile.period for stack, count in running.items()}
        candidates = Candidates(names, wall_time.busy_stacks, times, profile.attached)
    else:
        candidates = Candidates(names, [each.samples for each in accounts], None, profile.attached)
    chosen = candidates.choose(plan.suggested, parse_exclusions(plan.exclude))
    suggested = [each for each in chosen if not each.excluded_by]
    return profile._replace(
        candidates=chosen,
        suggested=tuple(dict.fromkeys(each.function for each in suggested)),
        suggested_percent=100 * sum(each.share for each in suggested),
    )


def _unnamed(accounts: Iterable[ThreadAccount], paths: Paths) -> Counter[str]:
    """The samples without a name, by file. Those inside MPI or an OpenMP runtime go by the program's call."""
    unnamed: Counter[str] = Counter()
    for account in accounts:
        alone = (((place,), samples) for place, samples in account.lost_innermost.items())
        for stack, samples in (*account.samples.items(), *alone):
            last = paths.of(stack).calls[-1]
            if last.is_unnamed or (last.name == KERNEL and stack[0] is not IN_KERNEL):
                unnamed[last.object] += samples
    return unnamed


def _folded(accounts: Iterable[ThreadAccount], paths: Paths) -> dict[str, int]:
    folded: defaultdict[str, int] = defaultdict(int)
    for account in accounts:
        for stack, samples in account.samples.items():
            frames = (account.comm, *paths.of(stack).names)
            folded[";".join(frame.replace(";", ":") for frame in frames)] += samples
    return dict(folded)
