import subprocess
import sys

import jaxrl


def run(code):
    return subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True, timeout=120).stdout


def test_import_and_help_load_nothing_heavy():
    loaded = run("import sys, jaxrl, jaxrl.cli.main; print(*sys.modules)").split()
    assert not {"jax", "numpy", "pandas", "matplotlib"} & set(loaded)


def test_using_the_names_starts_no_backend_and_changes_no_setting():
    output = run(
        "import sys, jax\n"
        "before = dict(jax.config.values)\n"
        "import jaxrl\n"
        "jaxrl.PPO(), jaxrl.make('CartPole-v1'), jaxrl.make('Pits-v0'), jaxrl.sweep, jaxrl.fit\n"
        "assert all(jax.config.values[name] == value for name, value in before.items())\n"
        "assert not {'matplotlib', 'gymnasium', 'optuna', 'flax', 'PIL'} & sys.modules.keys()\n"
        "jax.config.update('jax_num_cpu_devices', 3)\n"
        "print(jax.device_count('cpu'))"
    )
    assert output == "3\n"


def test_every_public_name_exists_and_is_documented():
    assert [name for name in jaxrl.__all__ if not getattr(jaxrl, name).__doc__] == []
