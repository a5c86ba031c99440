"""The Java side: Beam's Flink runner and all that it depends on, Flink included, pinned by checksum."""

import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch
from apache_beam.utils.subprocess_server import JavaJarServer

from streetgrid.schemas.errors import StreetgridError, UsageError

FLINK_VERSION = "1.20"
LOCK, PATCH = Path(__file__).with_name("jars.lock"), Path(__file__).with_name("Patch.java")
# Flink's serialisers reach into the JDK.
_OPENED = "lang net io nio text time util util.concurrent util.concurrent.atomic util.concurrent.locks"

log = logging.getLogger(__name__)


def java_command(jars: list[Path], *options: str) -> list[str]:
    java = shutil.which(f"{os.environ.get('JAVA_HOME')}/bin/java") or shutil.which("java")
    if not java:
        raise UsageError("Flink needs Java 11 or 17; install it, as with apt install openjdk-17-jre-headless")
    opens = [f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in _OPENED.split()]
    # These processes only pass small records on, so a quick start matters more than their top speed.
    light = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
    return [java, *opens, *light, *options, "-cp", os.pathsep.join(map(str, jars))]


def fetch_jars() -> list[Path]:
    """The class path, in order. Downloads what the cache lacks."""
    java_command([])
    repository = os.environ.get("STREETGRID_MAVEN_URL", JavaJarServer.MAVEN_CENTRAL_REPOSITORY)
    store = pooch.create(pooch.os_cache("streetgrid"), repository, env="STREETGRID_CACHE", retry_if_failed=2)
    store.load_registry(LOCK)
    if not all((store.abspath / name).exists() for name in store.registry):
        log.info("Downloading Flink and Beam's runner for it, 170 MB, into %s", store.abspath)
    pooch.get_logger().setLevel(logging.ERROR)
    try:
        for name in store.registry:
            (store.abspath / name).parent.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor(8) as pool:
            jars = [Path(path) for path in pool.map(store.fetch, store.registry)]
    except (OSError, ValueError) as error:
        raise StreetgridError(f"cannot download Flink: {error}; STREETGRID_MAVEN_URL may name a mirror") from error
    return [_patch(jars, store.abspath), *jars]


def not_in_flink(jars: list[Path]) -> list[Path]:
    """Those that a job must bring to a cluster."""
    return [jar for jar in jars if not jar.name.startswith(("flink-", "slf4j-", "janino", "commons-compiler"))]


def _patch(jars: list[Path], cache: Path) -> Path:
    patch = cache / f"patch-{hashlib.sha256(LOCK.read_bytes() + PATCH.read_bytes()).hexdigest()[:12]}.jar"
    if not patch.exists():
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            # Janino compiles it, so a Java runtime with no compiler will do.
            compiler = [*java_command(jars), "org.codehaus.janino.SimpleCompiler"]
            done = subprocess.run([*compiler, PATCH, PATCH.stem, f"{folder}/classes"], capture_output=True, text=True)
            if done.returncode:
                raise StreetgridError(f"Flink needs Java 11 or 17, and this one failed: {done.stderr.splitlines()[0]}")
            os.replace(shutil.make_archive(f"{folder}/patch", "zip", f"{folder}/classes"), patch)
    return patch
