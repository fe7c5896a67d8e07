import sys

import pytest

import jaxrl
from jaxrl.interop.extras import needing

USES = {
    "to_gymnasium": ("gymnasium", ["CartPole-v1"]),
    "to_gymnasium_vector": ("gymnasium", ["CartPole-v1", 2]),
    "from_gymnax": ("gymnax", ["Uncached-misc"]),
    "optimize": ("optuna", ["ppo", "CartPole-v1", {}]),
    "TensorBoard": ("tensorboard", ["logs"]),
}


@pytest.mark.parametrize("name", USES)
def test_a_missing_package_says_what_to_install(name, monkeypatch, tmp_path):
    package, arguments = USES[name]
    monkeypatch.chdir(tmp_path)
    for module in [module for module in sys.modules if module.startswith((f"{package}.", "jaxrl.interop.gymnasium_"))]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)

    with pytest.raises(ModuleNotFoundError, match=f"jaxrl.{name} needs {package}.*pip install {package}"):
        getattr(jaxrl, name)(*arguments)


def test_another_missing_module_is_not_blamed_on_the_package():
    with pytest.raises(ModuleNotFoundError, match="No module named 'absent_dependency'"), needing("optuna", "optimize"):
        import absent_dependency  # noqa: F401
