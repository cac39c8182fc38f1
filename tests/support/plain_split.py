"""The split by quotas as it is defined: after each class that is dropped, all the others choose anew."""

from collections import Counter

from vct107.maths.partition import Partition, Shortfall, line_up


def plain_partition(classes, rules, near, owner_sides):
    quota, needed = rules.test_per_year, rules.min_train_per_year
    dropped = {}
    for label, images in classes.items():
        sizes = Counter(image.year for image in images) + _struck(label, rules)
        years = [Shortfall(y, sizes[y], min(sizes[y], quota), max(0, sizes[y] - quota)) for y in rules.years]
        if too_few := [year for year in years if year.photos < quota + needed]:
            dropped[label] = too_few
    viable = {label: classes[label] for label in sorted(classes) if label not in dropped}
    sizes = Counter(image.owner for images in viable.values() for image in images if image.owner)
    queues = {label: line_up(label, viable[label], rules, near, sizes, owner_sides) for label in viable}
    leaks = {}  # By class and test set.

    def deficit(years):
        return sum(quota - year.test + max(0, needed - year.train) for year in years)

    while True:
        test_owners = {
            owner for owner, side in owner_sides.items() if side == "test" and rules.owner_disjoint
        }
        tests = {label: _choose(viable[label], queues[label], rules, test_owners) for label in viable}
        outcomes, short, fatal = {}, {}, {}
        for label, images in viable.items():
            test = tests[label]
            if (label, test) not in leaks:
                leaks[label, test] = {*near(label, range(len(images)), sorted(test))}
            outcomes[label] = [
                _outcome(image, row in test, row in leaks[label, test], test_owners)
                for row, image in enumerate(images)
            ]
            short[label] = [year for year in _count(label, images, outcomes[label], rules) if deficit([year])]
            released = {image.year for image in images if image.side or image.copies}
            fatal[label] = [year for year in short[label] if year.train < needed or year.year not in released]
        if not any(fatal.values()):
            outcomes |= {label: ["class_too_small"] * len(classes[label]) for label in dropped}
            return Partition(outcomes, dropped, {label: years for label, years in short.items() if years})
        worst = max(fatal, key=lambda label: deficit(fatal[label]))
        dropped[worst] = fatal[worst]
        del viable[worst]


def _choose(images, queue, rules, test_owners):
    def priority(row):
        return (
            images[row].side != "test",
            "test" not in images[row].copies,
            images[row].owner not in test_owners,
        )

    test = []
    for year in rules.years:
        chosen = sorted((row for row in queue if images[row].year == year), key=priority)[
            : rules.test_per_year
        ]
        test += chosen
        test_owners.update(images[row].owner for row in chosen if images[row].owner and rules.owner_disjoint)
    return frozenset(test)


def _outcome(image, is_test, is_near_test, test_owners):
    if is_test:
        return "test"
    if image.side == "test":
        return "former_test"
    if image.owner in test_owners:
        return "owner_in_test"
    return "near_test" if is_near_test or "test" in image.copies else "train"


def _struck(label, rules):
    return Counter({year: rules.struck.get((label, year), 0) for year in rules.years})


def _count(label, images, outcomes, rules):
    sizes = Counter(image.year for image in images)
    ends = Counter(zip((image.year for image in images), outcomes, strict=True))
    struck = _struck(label, rules)
    return [Shortfall(y, sizes[y], ends[y, "test"], ends[y, "train"] + struck[y]) for y in rules.years]
