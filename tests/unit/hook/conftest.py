import pytest


@pytest.fixture
def engine(tmp_path, request):
    """Installed in this process with no debugger, and with the test's own file as the script."""
    import tensorflow  # noqa: F401
    from tfsm.hook.sources.engine import Engine

    from tfsm.hook.adapters import patches
    from tfsm.hook.protocol import state
    from tfsm.hook.protocol.job import Job

    def start(**fields):
        state.start(Job(script="", output_dir=str(tmp_path), **fields))
        state.is_users.cache_clear()

    start(source=str(request.path.parent), on_nan="fail")
    engine = Engine(lambda: None)
    engine.install()
    yield engine
    patches.uninstall()
    start(source="")
