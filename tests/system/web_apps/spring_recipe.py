"""The controller and the settings that docs/migrating.md gives for a @KafkaListener."""

import os
from collections import Counter
from pathlib import Path
from zipfile import ZipFile

from rig import HERE, JAVA, Weir, assert_equal, code_block, create_topic, produce, run

PAGE = "docs/migrating.md"
RECORDS = {
    "plain": '{"kind":"plain"}',
    "bad": '{"kind":"bad"}',
    "failing": '{"kind":"failing"}',
    "unreadable": "no JSON",
    "gone for good": None,
}


def start_controller(rig):
    """It runs on the libraries of the Spring Boot example. Returns its URL."""
    with ZipFile(Path(os.environ["SPRING_BOOT"], "target/shop-1.jar")) as jar:
        jar.extractall(rig.folder)
    source = rig.folder / "Recipe.java"
    frame = (HERE / source.name).read_text()
    source.write_text(frame.replace("// THE RECIPE", code_block(PAGE, "@PostMapping")))
    classes = ["-cp", f"{rig.folder}:{rig.folder}/BOOT-INF/lib/*"]
    run("javac", "-proc:none", *classes, source)
    command = [*JAVA, *classes, "Recipe", "--server.address=127.0.0.1", "--server.port=0"]
    return "http://127.0.0.1:" + rig.start("spring", command, r"started on port (\d+)\s")[1]


def spring_recipe_keeps_the_error_handling(rig):
    url = start_controller(rig)
    config = rig.folder / "recipe.conf"
    config.write_text(code_block(PAGE, "[retry]"))
    create_topic(rig.topic, 1)
    produce(rig.topic, [{"key": key, "value": value} for key, value in RECORDS.items()])

    def deliver(path):
        """Returns the calls of each kind, and each dead letter's attempts and error."""
        before = len(rig.printed_by("spring"))
        weir = Weir(rig, path, rig.topic, f"{url}/{path}", config)
        weir.start()
        weir.wait_until_done()
        weir.stop()
        notes = {letter["key"]: letter["note"] for letter in weir.letters()}
        assert_equal(notes["bad"]["error"], "HTTP 422: no such sku")
        return (
            Counter(order["kind"] for order in rig.printed_by("spring")[before:]),
            {key: (note["attempts"], note["error"].split(":")[0]) for key, note in notes.items()},
        )

    calls = {"plain": 1, "bad": 1, "failing": 5}
    letters = {"bad": (1, "HTTP 422"), "failing": (5, "HTTP 500"), "unreadable": (1, "HTTP 400")}
    assert_equal(deliver("orders"), (calls, letters | {"gone for good": (1, "HTTP 400")}))
    assert_equal(deliver("tombstones"), (calls | {"gone%20for%20good": 1}, letters))
