from flows.config.model import Config

__all__ = ["Config"]
