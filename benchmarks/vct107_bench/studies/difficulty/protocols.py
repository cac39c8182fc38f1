"""How the records of `vct107 bench difficulty` are scored, ranked and reported."""

from vct107_bench.results.protocols import Protocol

EXAMPLE_DIFFICULTY = Protocol(
    "example-difficulty",
    version=2,
    study="difficulty",
    ranked=False,
    report="vct107_bench.studies.difficulty.report:report",
    title="the difficulty of examples",
    about="An image's prediction depth is the layer from which its nearest training images always vote for "
    "the network's own answer. The deeper that is, the harder the image.",
)

PROTOCOLS = (EXAMPLE_DIFFICULTY,)
