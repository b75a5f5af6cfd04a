"""The errors a user can act on. Each message is one line that names the cause and what to do."""


class AfterbellError(Exception):
    """Shown without a traceback."""


class SettingsError(AfterbellError):
    """A setting or a flag is wrong."""


class DataError(AfterbellError):
    """The input can't be read, or is not enough to forecast from."""


class SourceError(AfterbellError):
    """A provider failed, or gave stale data."""


class TextModelError(AfterbellError):
    """The text model can't be loaded."""


class StoreError(AfterbellError):
    """A store is damaged, too new, or in use."""


class PluginError(AfterbellError):
    """A user's own feature or model failed, or can see ahead."""
