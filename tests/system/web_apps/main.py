"""Runs the scenarios whose names contain an argument, or all. They mostly wait, so they overlap."""

import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import cloud_events
import default_settings
import example_apps
import first_apps
import spring_recipe
from rig import Rig

SCENARIOS = [
    example_apps.examples_ship_each_order_once,
    first_apps.first_apps_take_and_reject,
    spring_recipe.spring_recipe_keeps_the_error_handling,
    cloud_events.sdks_read_cloud_events,
    default_settings.raw_records_outlast_failures_and_a_kill,
    default_settings.two_workers_get_each_record_once,
    default_settings.two_workers_are_not_flooded,
]


def passes(scenario):
    try:
        with Rig() as rig:
            scenario(rig)
    except Exception:  # noqa: BLE001
        print(f"{traceback.format_exc()}FAILED: {scenario.__name__}", flush=True)
        return False
    print(f"passed: {scenario.__name__}", flush=True)
    return True


chosen = [s for s in SCENARIOS if any(word in s.__name__ for word in sys.argv[1:] or [""])]
if not chosen:
    sys.exit(f"no such scenario; pick among {', '.join(s.__name__ for s in SCENARIOS)}")
with ThreadPoolExecutor(len(chosen)) as threads:
    sys.exit(0 if all(list(threads.map(passes, chosen))) else 1)
