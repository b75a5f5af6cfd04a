"""Runs a graph's stages in this thread, through the real cache, for tests that are not about Prefect."""

from types import SimpleNamespace

from flows.runner import Runner, Step


class InlineRunner(Runner):
    def submit(self, stage, /, *args, **kwargs):
        def result():
            refs, is_new = stage.execute(self.cache, *args, **kwargs)
            self.steps.append(Step(stage.name, self.label, not is_new, refs))
            return refs

        return SimpleNamespace(result=result)
