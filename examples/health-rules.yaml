# For --health-rules: a Lamp is ready if it draws any power.
- apiVersion: example.com/v1
  kind: Lamp
  current: spec.watts > 0
