"""The steps of the Dockerfile, run as a script in a temporary directory. No image is built.

Not covered: the base image and the unprivileged user.
"""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from string import Template

from huggingface_hub.constants import HF_HOME

from earguard.text.rates import wer
from tests.helpers.audio import CLEAN_TEXT
from tests.helpers.servers import HOST, ServerClient
from tests.serve.clients import CLEAN_WAV

ROOT = Path(__file__).parents[2]
METADATA_INSTRUCTIONS = {"FROM", "USER", "VOLUME", "EXPOSE"}


def iter_instructions(root_directory):
    """Yield each instruction's name and arguments, with /opt moved into `root_directory`."""
    content = (ROOT / "Dockerfile").read_text().replace("\\\n", "").replace("/opt/", f"{root_directory}/")
    for line in content.splitlines():
        if line and not line.startswith("#"):
            yield line.split(maxsplit=1)


def test_dockerfile_steps_give_working_server(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    allowed_sources = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")}
    commands = {}
    for name, arguments in iter_instructions(tmp_path):
        if name == "WORKDIR":
            working_directory = Path(arguments)
            working_directory.mkdir(exist_ok=True)
        elif name == "COPY" and arguments.startswith("--from"):
            assert Path(arguments.split()[-2]).exists()
        elif name == "COPY":
            *sources, destination = arguments.split()
            assert set(sources) <= allowed_sources
            for source in sources:
                copy_path = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
                copy_path(ROOT / source, working_directory / destination)
        elif name == "RUN":
            subprocess.run(arguments, shell=True, check=True, cwd=working_directory, env=environment)
        elif name in ("ARG", "ENV"):
            environment |= dict(Template(item).substitute(environment).split("=", 1) for item in shlex.split(arguments))
        elif name not in METADATA_INSTRUCTIONS:
            commands[name] = json.loads(arguments[arguments.index("[") :])
    shutil.rmtree(tmp_path / "source")  # The final stage lacks it.

    # The test binds only the loopback interface, and reuses the downloaded models.
    environment |= {
        "EARGUARD_SERVE_HOST": HOST,
        "EARGUARD_SERVE_PORT": "0",
        "EARGUARD_API_KEY": "key",
        "HF_HOME": HF_HOME,
    }
    del environment["EARGUARD_KEY"]
    command = [*commands["ENTRYPOINT"], *commands["CMD"]]
    with subprocess.Popen(
        command, cwd=working_directory, env=environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            port = next(int(line.rpartition(":")[2]) for line in process.stderr if line.startswith("Listening"))
            subprocess.run(commands["HEALTHCHECK"], check=True, env=environment | {"EARGUARD_SERVE_PORT": str(port)})
            response = ServerClient(port, 0).post_audio(CLEAN_WAV, headers={"Authorization": "Bearer key"})
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert not list(tmp_path.glob("earguard/lib/*/site-packages/torch"))
    assert wer(CLEAN_TEXT, response.json()["text"]) == 0
    assert list(working_directory.rglob("key")), "the secret key must be in the volume"
