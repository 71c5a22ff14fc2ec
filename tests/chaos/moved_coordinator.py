"""Under KIP-848, members take over partitions after their coordinator has moved to another broker,
while the former one is still up. Random faults often hide that, since they restart both sides."""

import sys
from contextlib import ExitStack

from chaos import Cluster, Run, keep_files
from fleet import BUILD
from nodes import wait_for

SEED = 21  # watermarks, no store, KIP-848


def hand_over_after_a_move(run):
    spare = run.fleet.spare
    spare.start()
    wait_for("the spare's share", lambda: f"main: rebalance: assigned {run.topic}[" in spare.log())
    run.kafka.move_leaders("__consumer_offsets")
    spare.terminate()


def main():
    with ExitStack() as stack:
        cluster = Cluster(stack)
        run = Run(stack, cluster, SEED, BUILD / "weir")
        run.torment(0, ["reload"], lambda _: hand_over_after_a_move(run))
        stuck = run.settle()
        print(f"after a coordinator has moved: stuck {stuck}")
        if stuck > 0:
            keep_files(cluster, run)
        return 3 * (stuck > 0)


if __name__ == "__main__":
    sys.exit(main())
