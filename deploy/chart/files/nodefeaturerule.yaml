apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefeaturerules.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  names:
    kind: NodeFeatureRule
    plural: nodefeaturerules
    shortNames:
    - nfr
    singular: nodefeaturerule
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Rules in the format of Node Feature Discovery.
        properties:
          spec:
            properties:
              rules:
                description: They are evaluated in this order, and a later value wins.
                items:
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      type: object
                    extendedResources:
                      additionalProperties:
                        type: string
                      description: A value may be @DOMAIN.FEATURE.ATTRIBUTE.
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      description: A value may be @DOMAIN.FEATURE.ATTRIBUTE.
                      type: object
                    labelsTemplate:
                      description: A Go template that gives a line of KEY=VALUE for each label.
                      type: string
                    matchAny:
                      description: One of these must match, unless there is none.
                      items:
                        properties:
                          matchFeatures:
                            items:
                              properties:
                                feature:
                                  description: Such as pci.device.
                                  type: string
                                matchExpressions:
                                  additionalProperties:
                                    properties:
                                      op:
                                        description: >-
                                          In, NotIn, InRegexp, Exists, DoesNotExist, Gt, Ge, Lt, Le, GtLt, GeLe, IsTrue
                                          or IsFalse.
                                        type: string
                                      type:
                                        description: "\"version\" compares versions, not whole numbers."
                                        type: string
                                      value:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - op
                                    type: object
                                  description: Tests of the feature's flags or attributes, by their names.
                                  type: object
                                matchName:
                                  description: A test of those names.
                                  properties:
                                    op:
                                      description: >-
                                        In, NotIn, InRegexp, Exists, DoesNotExist, Gt, Ge, Lt, Le, GtLt, GeLe, IsTrue
                                        or IsFalse.
                                      type: string
                                    type:
                                      description: "\"version\" compares versions, not whole numbers."
                                      type: string
                                    value:
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - op
                                  type: object
                              required:
                              - feature
                              type: object
                            type: array
                        required:
                        - matchFeatures
                        type: object
                      type: array
                    matchFeatures:
                      description: All of these must match.
                      items:
                        properties:
                          feature:
                            description: Such as pci.device.
                            type: string
                          matchExpressions:
                            additionalProperties:
                              properties:
                                op:
                                  description: >-
                                    In, NotIn, InRegexp, Exists, DoesNotExist, Gt, Ge, Lt, Le, GtLt, GeLe, IsTrue
                                    or IsFalse.
                                  type: string
                                type:
                                  description: "\"version\" compares versions, not whole numbers."
                                  type: string
                                value:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - op
                              type: object
                            description: Tests of the feature's flags or attributes, by their names.
                            type: object
                          matchName:
                            description: A test of those names.
                            properties:
                              op:
                                description: >-
                                  In, NotIn, InRegexp, Exists, DoesNotExist, Gt, Ge, Lt, Le, GtLt, GeLe, IsTrue
                                  or IsFalse.
                                type: string
                              type:
                                description: "\"version\" compares versions, not whole numbers."
                                type: string
                              value:
                                items:
                                  type: string
                                type: array
                            required:
                            - op
                            type: object
                        required:
                        - feature
                        type: object
                      type: array
                    name:
                      type: string
                    taints:
                      items:
                        properties:
                          effect:
                            type: string
                          key:
                            type: string
                          timeAdded:
                            description: It is ignored.
                            type: string
                          value:
                            type: string
                        required:
                        - effect
                        - key
                        type: object
                      type: array
                    vars:
                      additionalProperties:
                        type: string
                      description: For later rules to match, as the feature rule.matched.
                      type: object
                    varsTemplate:
                      type: string
                  required:
                  - name
                  type: object
                type: array
            required:
            - rules
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
