"""How a Harbor task's docker-compose.yaml becomes services."""

import pytest
import yaml

from aos_operator.api.units import MIB
from aos_operator.images.tasks.jobs import jobs_for
from aos_operator.proctor.sandbox.launch import plain_arguments
from aos_operator.suites.folder import read_folder
from aos_operator.suites.task import (
    Artifact,
    Condition,
    HealthCheck,
    Hook,
    McpServer,
    McpTransport,
    Mount,
    Network,
    Restart,
)
from aos_operator.suites.variables import expand_variables, required_variables
from tests.task_folders import SANDBOX, aos_workload, harbor_task

COMPOSE = "environment/docker-compose.yaml"
SHOP = """\
x-common: &common
  restart: on-failure:3
  environment: &variables
    DEBUG: no
    FAST: True
    RATE: 1.10
services:
  main:
    depends_on:
      Web_1: {condition: service_healthy}
      extra: {condition: service_started, required: false}
    links: ["db:store"]
    volumes: ["orders:/orders:ro"]
  Web_1:
    <<: *common
    build: ./web
    environment:
      <<: *variables
      GREETING: héllo
    command: serve --title "Café 1" 'a b'
    user: 1000:1000
    working_dir: /srv
    hostname: shop
    networks: {default: {aliases: [shop.test]}}
    ports: ["127.0.0.1:80:8000", {target: 9000}, "53/udp"]
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, probe, --url=http://localhost:8001/up]
      interval: 1m30s
      start_period: 500ms
    volumes:
      - orders:/var/orders
      - cache:/var/cache/shop
      - ./site:/srv/site:ro
      - ./shop.conf:/etc/shop/main.conf
    tmpfs: /run/shop:size=1m
    deploy: {resources: {limits: {cpus: "0.5", memory: 1.5g}}}
  migrate:
    image: example.com/db:1
    entrypoint: ""
    depends_on: [db]
    healthcheck: {disable: true}
  db:
    image: example.com/db:1
    container_name: shop-db
    expose: ["5432-5433"]
    mem_limit: 256m
    restart: unless-stopped
    cap_drop: [ALL]
    env_file: [db.env, {path: absent.env, required: false}]
  extra:
    image: example.com/debugger:1
    profiles: [debug]
    privileged: true
volumes: {orders: , cache: }
"""
SHOP_FILES = {
    COMPOSE: SHOP,
    "environment/web/Dockerfile": "FROM base\n",
    "environment/site/css/a.css": "a",
    "environment/shop.conf": "b",
    "environment/db.env": '# note\nexport A=1 # one\nB=\'$A # kept\'\nC="$A\\n\\"two\nlines"\n\nD = é \n',
}


def read(folder, services=None, toml=SANDBOX, files=None, **sections):
    """Return the task, or the reason why it is refused."""
    compose = {COMPOSE: yaml.safe_dump({"services": services} | sections)} if services else {}
    suite, _ = read_folder(harbor_task(folder, toml, files=compose | (files or {})))
    return suite.tasks[0] if suite.tasks else suite.unsupported_tasks[0].reason


def read_service(folder, toml=SANDBOX, files=None, **keys):
    task = read(folder, {"db": {"image": "db"} | keys}, toml, files)
    return task if isinstance(task, str) else task.services[0]


def uploaded(environment):
    return {it.folder: [file.path for file in it.files] for it in environment.inputs}


def test_every_key_reaches_the_services(tmp_path):
    task = read(tmp_path, files=SHOP_FILES)
    db, migrate, web = task.services
    assert [it.name for it in task.services] == ["db", "migrate", "Web_1"]
    assert task.environment.depends_on == {"Web_1": Condition.HEALTHY, "db": Condition.STARTED}
    assert task.environment.mounts == (Mount("orders", "/orders", read_only=True),)

    assert (web.entrypoint, web.command) == (None, ("serve", "--title", "Café 1", "a b"))
    assert (web.user, web.environment.workdir, web.restart) == ("1000:1000", "/srv", Restart.ON_FAILURE)
    assert web.environment.env == {"DEBUG": "no", "FAST": "true", "GREETING": "héllo", "RATE": "1.10"}
    assert (web.environment.hostnames, web.environment.ports) == (("shop", "shop.test"), (8000, 8001, 9000))
    assert (web.environment.millicores, web.environment.memory_bytes) == (500, 1536 * MIB)
    assert web.environment.depends_on == {"migrate": Condition.COMPLETED}
    assert web.environment.mounts == (Mount("orders", "/var/orders"),)
    assert uploaded(web.environment) == {
        "/etc/shop": ["main.conf"],
        "/run/shop": [],
        "/srv/site": ["css/a.css"],
        "/var/cache/shop": [],
    }
    check = web.environment.health_check
    assert plain_arguments(check.command) == ["probe", "--url=http://localhost:8001/up"]
    assert check == HealthCheck(check.command, interval=90, timeout=30, start_period=90.5, retries=3)

    assert (migrate.entrypoint, migrate.ignores_image_health_check) == ((), True)
    assert (db.environment.hostnames, db.environment.ports) == (("shop-db", "store"), (5432, 5433))
    assert (db.restart, migrate.restart, db.environment.memory_bytes) == (
        Restart.ALWAYS,
        Restart.NEVER,
        256 * MIB,
    )
    assert db.environment.env == {"A": "1", "B": "$A # kept", "C": '1\n"two\nlines', "D": "é"}


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.encode("utf-8-sig"), id="BOM"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(str.rstrip, id="no final newline"),
    ],
)
def test_services_are_the_same_however_their_files_were_saved(tmp_path, save):
    saved = {name: save(SHOP_FILES[name]) for name in (COMPOSE, "environment/db.env")}
    clean = read(tmp_path / "a", files=SHOP_FILES)
    assert read(tmp_path / "b", files=SHOP_FILES | saved).services == clean.services


def test_repeating_harbors_defaults_changes_nothing(tmp_path):
    main = {
        "build": {"context": "${CONTEXT_DIR}"},
        "image": "${MAIN_IMAGE_NAME}",
        "container_name": "${SOME_NAME}",
        "command": ["sh", "-c", "sleep infinity"],
        "network_mode": "${NETWORK_MODE:-bridge}",
        "environment": ["TEST_DIR=${TEST_DIR}"],
        "deploy": {"resources": {"limits": {"cpus": "${CPUS}", "memory": "${MEMORY}"}}},
        "volumes": [f"${{HOST_{it}_PATH}}:${{ENV_{it}_PATH}}" for it in ("AGENT_LOGS", "VERIFIER_LOGS")],
        "privileged": False,
        "cap_add": ["CAP_CHOWN"],
        "cap_drop": ["NET_RAW"],
    }
    for name, toml, size in (
        ("a", "[environment]\ncpus = 0.1\nmemory_mb = 300", (100, 300 * MIB)),
        ("b", "", (None, None)),
    ):
        task = read(tmp_path / name, {"main": main}, toml, {"environment/Dockerfile": "FROM base"})
        environment = task.environment
        assert (environment.millicores, environment.memory_bytes) == size
        assert (environment.image, bool(environment.build), environment.env) == (
            None,
            True,
            {"TEST_DIR": "/tests"},
        )
        assert task.services == task.notes == environment.inputs == environment.mounts == ()


def test_mains_own_settings_apply(tmp_path):
    main = {
        "user": "app",
        "mem_limit": "1g",
        "network_mode": "none",
        "healthcheck": {"test": "first"},
        "deploy": {"resources": {"reservations": {"devices": [{"capabilities": ["gpu"], "count": "all"}]}}},
    }
    task = read(tmp_path, {"main": main}, SANDBOX + 'healthcheck = {command = "second"}')
    environment, (step,) = task.environment, task.steps
    assert (step.user, step.grader.user, step.network) == ("app", "app", Network())
    assert (environment.memory_bytes, environment.gpus) == (1024 * MIB, 1)
    assert environment.health_check.command == "(first\n) && (second\n)"


@pytest.mark.parametrize(
    ("written", "unset", "given"),
    [
        ("$RUN/${RUN}", None, "r/r"),
        ("${RUN:?say why}", None, "r"),
        ("${RUN:-d}-${RUN-e}", "d-e", "r-r"),
        ("${RUN:-${OWN}}", "own", "r"),
        ("${FORWARDED}", "f", "r"),
        ("$$RUN $${RUN} $$$OWN 5$", *["$RUN ${RUN} $own 5$"] * 2),
        ("${EMPTY:-d}|${EMPTY-e}|${OWN:+yes}|${EMPTY:+no}|${EMPTY+set}", *["d||yes||set"] * 2),
        ('${ABSENT:-{"a": 1}}', *['{"a": 1}'] * 2),
        ("${OWN} ${DOT} ${CPUS} ${MEMORY} ${ENV_ARTIFACTS_PATH}", *["own dot 0.25 128M /logs/artifacts"] * 2),
    ],
)
def test_a_variable_comes_from_harbor_the_task_or_the_run(tmp_path, monkeypatch, written, unset, given):
    monkeypatch.setenv("RUN", "the reader's own")
    toml = SANDBOX + 'env = {OWN = "own", EMPTY = "", FORWARDED = "${RUN:-f}", CPUS = "9"}'
    services = {"db": {"image": "db", "environment": {"X": written}}}
    task = read(tmp_path, services, toml, {"environment/.env": "DOT=dot\nOWN=overridden\n"})
    env = task.services[0].environment.env
    assert expand_variables(env, {"RUN": "r"}) == {"X": given}
    assert required_variables(task, with_solution=True) == (["RUN"] if unset is None else [])
    assert unset is None or expand_variables(env, {}) == {"X": unset}


def test_only_the_environment_takes_the_runs_variables(tmp_path):
    db = {"image": "db:${TAG:-1}", "command": ["echo", "$$HOME$ABSENT"], "environment": ["KEY"]}
    task = read(tmp_path, {"db": db})
    (service,) = task.services
    assert (service.environment.image, service.command) == ("db:1", ("echo", "$HOME"))
    assert service.environment.env == {"KEY": "${KEY:-}"}
    assert task.notes == ("${ABSENT} is empty in services.db.command of docker-compose.yaml",)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("sh -c 'a && b'", ("sh", "-c", "a && b")),
        ('a "" b\\ c "d\\"e"f #g', ("a", "", "b c", 'd"ef', "#g")),
        ("a\n  b\n", ("a", "b")),
        ("a b && c", ("a", "b")),
        ("a 2>log", ("a",)),
    ],
)
def test_a_command_is_split_without_a_shell(tmp_path, command, words):
    assert read_service(tmp_path, command=command).command == words


def test_each_distinct_build_is_one_job(tmp_path):
    dockerfile = "ARG BASE=one\nFROM $BASE AS first\nARG MODE KEPT=1\nFROM first AS second\n"
    services = {
        "as-main": {"image": "${MAIN_IMAGE_NAME}"},
        "same-context": {"build": "."},
        "named": {"image": "shop", "build": {"context": "web", "dockerfile": "../web.docker"}},
        "reuses": {"image": "shop:latest"},
        "staged": {"build": {"target": "first", "args": {"BASE": "two", "MODE": "a $$b", "UNSET": None}}},
    }
    files = {
        "environment/Dockerfile": dockerfile,
        "environment/web/a": "",
        "environment/web.docker": "FROM web",
    }
    read(tmp_path, services, "", files)
    suite, contents = read_folder(tmp_path)
    builds = {it.name: it.environment.build for it in suite.tasks[0].services}
    assert builds["as-main"] == builds["same-context"] == suite.tasks[0].environment.build
    assert builds["reuses"] == builds["named"]
    jobs = jobs_for(suite.tasks, contents.build_folders, "example.com/tasks", everything=False)
    assert sorted((it.folder.rpartition("/")[2], it.dockerfile) for it in jobs) == [
        ("environment", ""),
        ("environment", "ARG BASE=two\nFROM $BASE AS first\nARG MODE='a $b' KEPT=1\n"),
        ("web", "FROM web\n"),
    ]


def test_harbors_artifacts_and_a_folder_that_docker_would_make_can_be_shared(tmp_path):
    task = read(
        tmp_path,
        {
            "main": {"volumes": ["./spool:/spool"]},
            "db": {"image": "db", "volumes": ["./spool:/out", "${HOST_ARTIFACTS_PATH}:/kept"]},
        },
    )
    ours, theirs = ({it.path: it.volume for it in environment.mounts} for environment in task.environments)
    assert ours == {"/spool": theirs["/out"], "/logs/artifacts": theirs["/kept"]}
    assert theirs["/out"] != theirs["/kept"]


def test_hooks_artifacts_and_mcp_servers_name_services(tmp_path):
    toml = f"""\
artifacts = [{{source = "/logs/artifacts", service = "db"}}, "/solution/answer"]
{SANDBOX}
mcp_servers = [{{name = "a", url = "http://DB:8000/sse"}}, {{name = "b", transport = "stdio", command = "b"}}]
[verifier]
collect = [{{command = "dump", service = "db"}}, {{command = "save"}}]
"""
    task = read(tmp_path, {"main": {"user": "app"}, "db": {"image": "db"}}, toml)
    (step,) = task.steps
    assert step.collect == (Hook("dump", 60, service="db"), Hook("save", 60, "app"))
    assert step.artifacts == (
        Artifact("/logs/artifacts"),
        Artifact("/logs/artifacts", service="db"),
        Artifact("/solution/answer"),
    )
    assert task.mcp_servers == (
        McpServer("a", McpTransport.SSE, "http://DB:8000/sse"),
        McpServer("b", McpTransport.STDIO, command="b"),
    )
    assert [it.ports for it in task.environments] == [(), (8000,)]


@pytest.mark.parametrize(
    ("test", "ports"),
    [
        ("curl -f http://localhost/ || exit 1", (80,)),
        ("wget -q 127.0.0.1:81/up", (81,)),
        ("nc -z localhost 82", (82,)),
        (["CMD", "ready", "-h", "localhost", "-p", "83"], (83,)),
        (["CMD", "python", "-c", "connect(('localhost', 84), timeout=20)"], (84,)),
        ("ping localhost 2>&1; curl http://other:85 http://localhost.example", ()),
    ],
)
def test_a_health_check_tells_the_port(tmp_path, test, ports):
    assert read_service(tmp_path, healthcheck={"test": test}).environment.ports == ports


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"privileged": True}, "services.db sets privileged, but"),
        ({"devices": ["/dev/kvm"]}, "sets devices"),
        ({"cap_add": ["CHOWN", "NET_ADMIN"]}, "sets cap_add"),
        ({"pid": "host"}, "sets pid"),
        ({"shm_size": "1g"}, "sets shm_size"),
        ({"deploy": {"replicas": 2}}, "sets deploy.replicas"),
        ({"enviroment": {"A": "b"}}, "did you mean 'environment'"),
        ({"network_mode": "host"}, "services.db.network_mode is host"),
        ({"networks": ["back"]}, "networks keep main and db apart"),
        ({"networks": {"default": {"ipv4_address": "10.0.0.2"}}}, "networks.default has a fixed address"),
        ({"extra_hosts": ["outside:10.0.0.1"]}, "extra_hosts has outside:10.0.0.1"),
        ({"hostname": "a\n10.0.0.1 b"}, "services.db.hostname must be a host name"),
        ({"volumes": ["/var/run/docker.sock:/s"]}, "volumes names /var/run/docker.sock, which is outside"),
        ({"volumes": ["../../sibling:/s"]}, "outside the task's folder"),
        ({"volumes": ["${HOST_VERIFIER_LOGS_PATH}:/v"]}, "shares /logs/verifier"),
        ({"volumes": ["data:/aos/bin"]}, "overlaps the harness's /aos"),
        ({"volumes": ["data:relative"]}, "volumes[0].target must be an absolute path"),
        ({"env_file": "/etc/environment"}, "env_file names /etc/environment"),
        ({"env_file": "absent.env"}, "absent.env is missing"),
        ({"build": "https://example.com/a.git"}, "build.context names"),
        ({"build": "absent"}, "absent/Dockerfile is missing"),
        ({"build": {"dockerfile_inline": "FROM a", "target": "b"}}, "build.target is no stage"),
        ({"build": {"ssh": ["default"]}}, "sets build.ssh"),
        ({"expose": [8472]}, "uses port 8472"),
        ({"expose": ["1-65535"]}, "services.db.expose[0] must be a port"),
        ({"depends_on": ["mian"]}, "did you mean 'main'"),
        ({"depends_on": ["db"]}, "has a cycle, in which db waits for db"),
        ({"healthcheck": {"test": ["true"]}}, "needs a test that is NONE, or CMD"),
        ({"healthcheck": {"interval": 5}}, "healthcheck.interval must be a duration"),
        ({"command": "echo 'a"}, "services.db.command has a quote that is never closed"),
        ({"command": "echo ${A"}, "services.db.command has a ${ that is never closed"),
        ({"image": "db:${TAG:?}"}, "services.db.image needs ${TAG}"),
        ({"image": ""}, "has neither image nor build"),
    ],
    ids=lambda it: next(iter(it)) if isinstance(it, dict) else "",
)
def test_what_a_pod_cannot_give_a_service_is_refused_by_its_key(tmp_path, keys, words):
    assert words in read_service(tmp_path, **keys)


DB = "services: {db: {image: db}}\n"
DOUBLING = "A0=x\n" + "".join(f"A{n + 1}=$A{n}$A{n}\n" for n in range(64))
ALIASES = "x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(64))


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({COMPOSE: "services: {main: {command: serve}}"}, "services.main sets command"),
        ({COMPOSE: "services: {main: {read_only: true}}"}, "services.main sets read_only"),
        ({COMPOSE: "services: {main: {volumes: ['../tests:/tests']}}"}, "overlaps the harness's /tests"),
        (
            {COMPOSE: "services: {main: {expose: [80]}, a: {image: a, ports: ['81:80']}}"},
            "services.main and services.a both use port 80",
        ),
        (
            {
                COMPOSE: "services: {main: {volumes: ['./d:/d']}, a: {image: a, volumes: ['./d/f:/f:ro']}}",
                "environment/d/f": "",
            },
            "services.main.volumes may write to environment/d, which a mounts too",
        ),
        (
            {
                COMPOSE: "services: {main: {networks: [in]}, a: {image: a, networks: [in, default]}}\n"
                "networks: {in: {internal: true}}"
            },
            "networks let a reach outside and not main",
        ),
        ({COMPOSE: "services: {main: {volumes: ['v:/v']}}\nvolumes: {v: {external: true}}"}, "volumes.v is"),
        ({COMPOSE: yaml.safe_dump({"services": {f"s{n}": {"image": "a"} for n in range(9)}})}, "limit is 8"),
        ({COMPOSE: "include: [other.yaml]"}, "include is not read"),
        ({COMPOSE: "services: [a]"}, "services must map names to services"),
        ({COMPOSE: "services:\n  a: {}\n  a: {}\n"}, "line 3: a is given twice"),
        ({COMPOSE: ALIASES}, "aliases expand too far"),
        ({COMPOSE: DB, "environment/.env": DOUBLING}, ".env: line 22 takes the variables beyond 4 MiB"),
        ({COMPOSE: DB, "environment/.env": 'A=1\nB="open\n'}, ".env: line 2 must be NAME=value"),
        ({COMPOSE: DB, "task.toml": 'artifacts = [{source = "a", service = "db"}]'}, "must be an absolute"),
        ({COMPOSE: DB, "task.toml": '[[verifier.collect]]\ncommand = "a"\nservice = "x"'}, "is no service"),
        (
            {"tests/docker-compose.yaml": DB, "task.toml": '[verifier]\nenvironment_mode = "separate"'},
            "tests/docker-compose.yaml has services",
        ),
        (
            {"task.toml": '[[environment.mcp_servers]]\nname = "a"\nurl = "http://a"\nheaders = {A = "b"}'},
            "mcp_servers[0].headers",
        ),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_cannot_run_as_a_whole_is_refused(tmp_path, files, words):
    assert words in read(tmp_path, files=files)


def test_a_link_cannot_bind_what_is_outside_the_suite(tmp_path):
    (tmp_path / "secret").write_text("x")
    (tmp_path / "task/environment").mkdir(parents=True)
    (tmp_path / "task/environment/up").symlink_to(tmp_path)
    for keys in ({"volumes": ["./up/secret:/s"]}, {"volumes": ["./up:/s"]}, {"env_file": "up/secret"}):
        assert "leads out of the suite's files" in read_service(tmp_path / "task", **keys)


def test_a_workload_has_no_services(tmp_path):
    suite, _ = read_folder(aos_workload(tmp_path, {"a": 0}, files={COMPOSE: DB}))
    assert "has services, and a workload is one container" in suite.workloads[0].unsupported_reason


def test_a_build_cannot_take_in_the_tasks_own_repository(tmp_path):
    build, files = {"context": "..", "dockerfile": "environment/db"}, {"environment/db": "FROM scratch\n"}
    assert read_service(tmp_path, files=files, build=build).environment.build
    assert "holds .git" in read_service(tmp_path, files=files | {".git/config": ""}, build=build)
