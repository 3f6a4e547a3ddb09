"""The whole Soft-RoCE lane, or the tests that are named."""

from tools.harness import main

main([f"softroce.test_{name}" for name in ("interop", "modes", "failures", "wire")])
