# From this folder: go build && tenure app up compose.yaml
name: softcare

x-checked: &checked
  check: {http: /health}

services:
  dashboard:
    command: ./selfheal -serve dashboard -warm-up 50ms forum ws
    depends_on: [forum, ws]
    x-tenure: *checked
  forum:
    command: ./selfheal -serve forum -warm-up 100ms forumdb
    depends_on: [forumdb]
    x-tenure: *checked
  ws:
    command: ./selfheal -serve ws -warm-up 100ms wsdb
    depends_on: [wsdb]
    x-tenure: *checked
  forumdb:
    command: ./selfheal -serve forumdb -warm-up 200ms
    x-tenure: *checked
  wsdb:
    command: ./selfheal -serve wsdb -warm-up 200ms
    x-tenure: *checked
