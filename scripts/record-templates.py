"""Refreshes Salt's answers in test/fixtures/jinja/probes.json. Run it with the Python that Salt 3008 is installed in.

Each probe is a template, and its answer is the text that Salt renders, or null if Salt refuses it.
"""

import json
import logging
import os
import tempfile
import time
import warnings
from pathlib import Path

import salt.config
import salt.fileclient
import salt.loader
import salt.utils.templates

FIXTURE = Path(__file__).resolve().parent.parent / "test/fixtures/jinja/probes.json"


def record(fixture, root):
    for name, text in fixture["files"].items():
        (root / "states" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "states" / name).write_text(text)
    config = {"id": "web1", "root_dir": str(root), "file_client": "local", "file_roots": {"base": [str(root / "states")]}}
    (root / "minion").write_text(json.dumps(config))
    opts = salt.config.minion_config(str(root / "minion"))
    opts.update(grains=fixture["grains"], pillar=fixture["pillar"])
    functions = salt.loader.minion_mods(opts, utils=salt.loader.utils(opts))
    client = salt.fileclient.get_file_client(opts)
    for group in fixture["groups"].values():
        for template in group["probes"]:
            try:
                result = salt.utils.templates.JINJA(
                    template,
                    from_str=True,
                    to_str=True,
                    tmplpath=str(root / "states/app/init.sls"),
                    sls="app",
                    saltenv="base",
                    opts={**opts, **group.get("config", {})},
                    grains=fixture["grains"],
                    pillar=fixture["pillar"],
                    salt=functions,
                    fileclient=client,
                )
                group["probes"][template] = result["data"] if result["result"] else None
            except salt.exceptions.SaltRenderError:
                group["probes"][template] = None


logging.disable()
warnings.simplefilter("ignore")
os.environ["TZ"] = "UTC"
time.tzset()
probes = json.loads(FIXTURE.read_text())
with tempfile.TemporaryDirectory() as folder:
    record(probes, Path(folder))
FIXTURE.write_text(json.dumps(probes, indent=1, ensure_ascii=False) + "\n")
