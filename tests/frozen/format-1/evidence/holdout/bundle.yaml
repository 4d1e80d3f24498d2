format: 1
release: "frozen:2"
finished: "2026-12-25T10:06:18Z"
holdout: true
source: {"digest": "e6dd44b034705b34711050b2d4c7b21eeb377751f35ed36a63e57e906722d62b"}
