apiVersion: v2
name: aos-operator
description: Measures what a coding agent loses when its tasks arrive as a stream on one machine
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
