apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodefeatures.nfd.k8s-sigs.io
spec:
  group: nfd.k8s-sigs.io
  names:
    kind: NodeFeature
    plural: nodefeatures
    singular: nodefeature
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Labels and features for the Node that the label
          nfd.node.kubernetes.io/node-name names.
        properties:
          spec:
            properties:
              features:
                description: For NodeFeatureRules to match.
                properties:
                  attributes:
                    additionalProperties:
                      properties:
                        elements:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    type: object
                  flags:
                    additionalProperties:
                      properties:
                        elements:
                          additionalProperties:
                            type: object
                          type: object
                      type: object
                    type: object
                  instances:
                    additionalProperties:
                      properties:
                        elements:
                          items:
                            properties:
                              attributes:
                                additionalProperties:
                                  type: string
                                type: object
                            type: object
                          type: array
                      type: object
                    type: object
                type: object
              labels:
                additionalProperties:
                  type: string
                description: A value may be @DOMAIN.FEATURE.ATTRIBUTE.
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
