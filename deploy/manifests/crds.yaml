# Made by `cargo xtask generate`. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: nodereports.nodevouch.io
spec:
  group: nodevouch.io
  names:
    kind: NodeReport
    plural: nodereports
    shortNames:
    - nvreport
    singular: nodereport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.hostname
      name: Hostname
      type: string
    - jsonPath: .spec.credential
      name: Credential
      type: string
    - jsonPath: .spec.nodeUID
      name: Node UID
      type: string
    - jsonPath: .spec.silentSince
      name: Silent since
      type: string
    - jsonPath: .spec.lostDevices[0].what
      name: Lost device
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: What a node's agent last reported.
        properties:
          spec:
            description: The last report of the Node of this name. Only the controller
              writes it.
            properties:
              boot:
                description: With --measured-boot. Its values count only while the
                  node is attested, and for --attestation-max-age.
                properties:
                  certificates:
                    additionalProperties:
                      items:
                        type: string
                      type: array
                    description: The subjects of the certificates in PK, KEK and db.
                    type: object
                  endorsementKey:
                    description: The hash of the enrolled key that was proven with
                      the quote.
                    type: string
                  hasChanged:
                    description: These values took the place of others, and have not
                      been renewed since.
                    type: boolean
                  pcrs:
                    description: The quote's digest of PCRs 4 and 7. Empty if no log
                      has been read for it.
                    type: string
                  problem:
                    description: Why there are no values.
                    type: string
                  quotedAt:
                    description: In Unix time. It is renewed along with provenAt.
                    type: integer
                  values:
                    description: What a machine has proven about its boot.
                    properties:
                      image:
                        description: PCR 4, in hex.
                        type: string
                      keys:
                        description: A SHA-256 over the measured PK, KEK and db, in
                          hex.
                        type: string
                      secure:
                        description: Whether Secure Boot was on.
                        type: boolean
                    type: object
                type: object
              changes:
                description: The latest changes of hostname, kernel, OS, devices and
                  boot values, oldest first.
                items:
                  description: One thing that was different in a report.
                  properties:
                    from:
                      description: Empty if it was absent.
                      type: string
                    time:
                      description: When the controller took the report.
                      type: string
                    to:
                      description: Empty if it is absent.
                      type: string
                    what:
                      description: The name of a fact, or of the devices that are
                        counted.
                      type: string
                  type: object
                maxItems: 16
                type: array
              credential:
                description: ServiceAccountToken or KubeletCertificate.
                type: string
              devices:
                additionalProperties:
                  description: All of a node's devices of one kind.
                  properties:
                    attributes:
                      description: The attributes that the agent looked at.
                      items:
                        type: string
                      type: array
                    items:
                      items:
                        description: Devices that are identical in the attributes
                          that the agent looked at.
                        properties:
                          count:
                            type: integer
                          values:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                      maxItems: 512
                      type: array
                  type: object
                description: The kinds of device that rules asked for.
                type: object
              endorsementKeys:
                description: |-
                  The hashes of the TPM keys that the report came with proof of. If one is enrolled, also of those that were
                  proven together with it before.
                items:
                  type: string
                type: array
              facts:
                additionalProperties:
                  maxLength: 1024
                  type: string
                description: What the node says about itself.
                maxProperties: 512
                type: object
              formerKeys:
                description: The keys of the enrolled TPM, while the last report came
                  with no proof of the enrolled one.
                items:
                  type: string
                type: array
              hostname:
                description: What the node calls itself. A fact, never an identity.
                maxLength: 1024
                type: string
              looked:
                description: |-
                  The CPU flags, kernel modules and config options that the agent looked for, as names of facts that may end in *.
                  kernel.both.NAME stands for kernel.module.NAME and kernel.builtin.NAME.
                  It also names the sources that earlier releases lack: kernel.lockdown, kernel.moduleversion and system.secureboot.
                  Without this field, it looked for those on the first release's default lists, and the others are unknown.
                items:
                  maxLength: 253
                  type: string
                maxItems: 512
                type: array
              lostDevices:
                description: Each stays until the node has as many again, or this
                  object is deleted.
                items:
                  description: Devices of which a node has fewer than it once had.
                  properties:
                    had:
                      type: integer
                    has:
                      type: integer
                    since:
                      description: When the first of them went.
                      type: string
                    what:
                      description: The name of the devices that are counted, as in
                        changes.
                      type: string
                  type: object
                maxItems: 32
                type: array
              nfd:
                additionalProperties:
                  description: One of Node Feature Discovery's features.
                  properties:
                    attributes:
                      description: NAME=VALUE on each line.
                      type: string
                    columns:
                      description: The names of the devices' attributes, separated
                        by spaces.
                      type: string
                    flags:
                      description: Separated by spaces.
                      type: string
                    looked:
                      description: The names that the agent looked for, one on each
                        line. Without this field, it looked for all.
                      type: string
                    missing:
                      description: The host has no such feature, so no term on it
                        matches.
                      type: boolean
                    notFound:
                      description: The agent found no file to read it from, and the
                        Node has never had one.
                      type: boolean
                    order:
                      description: Each device in the host's order, as the number
                        of its row from 0.
                      items:
                        maximum: 65535
                        type: integer
                      type: array
                    partial:
                      description: The agent could read only a part of it. What it
                        has is known, and a name that it lacks is unknown.
                      type: boolean
                    rows:
                      description: A line for each different device, with its values
                        in the order of the columns. An absent value is empty.
                      type: string
                    tooLarge:
                      description: The names that the agent left out, because what
                        they select does not fit in the report. One on each line.
                      type: string
                  type: object
                description: In NFD mode, the features that its labels and rules read.
                type: object
              nfdKeys:
                description: The keys that NFD mode owns on the Node. The controller
                  writes this field, and no agent can.
                items:
                  description: One owner's keys, separated by spaces. NFD's own prefix
                    is left out, and a.{b,c} stands for a.b and a.c.
                  properties:
                    annotations:
                      type: string
                    by:
                      description: The name of a NodeFeatureRule, or @built-in, @config,
                        @files or @objects.
                      type: string
                    crd:
                      description: The start of the UID that the rules' CRD had.
                      type: string
                    labels:
                      type: string
                    resources:
                      type: string
                    revision:
                      description: It changes when the NodeFeatureRule's keys or templates
                        do. For the others, it changes with --nfd-config.
                      type: string
                    rule:
                      description: The name of the rule within it. For @objects, the
                        NodeFeature's namespace and name, with * for the Node's name.
                      type: string
                    taints:
                      type: string
                  type: object
                type: array
              nodeUID:
                description: The UID of the Node that the credential proved. After
                  "unreported/", that of a Node with no report.
                type: string
              otherTPM:
                description: Another machine has used this Node's credential.
                properties:
                  keys:
                    description: The hashes of its keys.
                    items:
                      type: string
                    type: array
                  seenAt:
                    description: When it last gave a proof.
                    type: integer
                  until:
                    description: The node is unproven until then. It is set once the
                      right TPM has proven itself again.
                    type: integer
                type: object
              pciCounts:
                additionalProperties:
                  type: integer
                description: The number of PCI devices of each CLASS_VENDOR, without
                  virtual functions. It shows when one of several has gone.
                type: object
              provenAt:
                description: When the keys were last proven, in Unix time. It is stored
                  only where proofs have a maximum age.
                type: integer
              silentSince:
                description: When the agent last reported, if that is too long ago.
                  The leader sets this, and the next report clears it.
                type: string
              unknown:
                description: Dotted prefixes of the facts that could not be read.
                items:
                  maxLength: 253
                  type: string
                maxItems: 512
                type: array
            required:
            - nodeUID
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: nodelabelrules.nodevouch.io
spec:
  group: nodevouch.io
  names:
    kind: NodeLabelRule
    plural: nodelabelrules
    shortNames:
    - nvrule
    singular: nodelabelrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.notMatched
      name: Not-Matched
      type: integer
    - jsonPath: .status.unknown
      name: Unknown
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Braked")].status
      name: Braked
      type: string
    - jsonPath: .status.conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Sets labels, taints, annotations and extended resources on the
          nodes that match it.
        properties:
          spec:
            description: Which nodes match, and what they get.
            properties:
              adopt:
                description: Takes over a key that is already on some node.
                type: boolean
              annotations:
                additionalProperties:
                  maxLength: 1024
                  type: string
                description: Its annotations. The controller's --writable-annotations
                  must allow each key.
                maxProperties: 32
                minProperties: 1
                type: object
              brake:
                description: Set to false, the brake holds back none of this rule's
                  changes.
                type: boolean
              deletionPolicy:
                description: What becomes of a key's values when no rule names the
                  key any more.
                enum:
                - Delete
                - Orphan
                type: string
              extendedResources:
                additionalProperties:
                  maxLength: 256
                  type: string
                description: Its extended resources, each a whole number in quotes.
                  The controller's --writable-resources must allow each key.
                maxProperties: 32
                minProperties: 1
                type: object
              labels:
                additionalProperties:
                  maxLength: 256
                  pattern: ^([-A-Za-z0-9_.]|\$\{(fact|field|label|count):[^} ]+\}|\$\{inventory:[^}]+\})*$
                  type: string
                description: |-
                  The labels of a node that matches. A value may hold ${fact:NAME}, ${field:NAME}, ${label:KEY}, ${inventory:KEY} and
                  ${count:NAME}.
                maxProperties: 32
                minProperties: 1
                type: object
              match:
                description: Terms that must all hold. With none, every node matches.
                items:
                  description: A test of one thing about a node.
                  properties:
                    boot:
                      description: What the node's TPM has proven about its boot.
                        It is absent unless the node is attested.
                      enum:
                      - secure
                      - keys
                      - image
                      maxLength: 16
                      type: string
                    condition:
                      description: 'The status of the Node''s condition of this type:
                        True, False or Unknown.'
                      maxLength: 317
                      minLength: 1
                      type: string
                    device:
                      description: The number of devices of this kind that pass all
                        of where. It is absent at 0.
                      enum:
                      - pci
                      - usb
                      - network
                      - storage
                      - nvdimm
                      type: string
                    fact:
                      description: A fact from the node's report.
                      maxLength: 253
                      pattern: ^[!-~]+$
                      type: string
                    field:
                      description: One of nodevouch's own answers.
                      enum:
                      - name
                      - verified
                      - control-plane
                      - etcd
                      - schedulable
                      - endpoint
                      - machine
                      maxLength: 16
                      type: string
                    inventory:
                      description: An attribute in the node's NodeMachine. It is absent
                        while the node is unproven, except to a rule's taints.
                      maxLength: 253
                      minLength: 1
                      type: string
                    label:
                      description: A label on the Node.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    name:
                      description: A name for that number, for ${count:NAME}.
                      maxLength: 63
                      pattern: ^[-A-Za-z0-9_.]+$
                      type: string
                    operator:
                      description: How to test. A device term with no operator holds
                        where there is such a device.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Matches
                      - Gt
                      - Ge
                      - Lt
                      - Le
                      maxLength: 16
                      type: string
                    values:
                      description: Each may hold ${inventory:KEY}. Where that attribute
                        is absent, the term does not hold.
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 64
                      type: array
                    where:
                      description: Tests that one device must all pass.
                      items:
                        description: A test of one attribute of a device.
                        properties:
                          attribute:
                            maxLength: 63
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Matches
                            - Gt
                            - Ge
                            - Lt
                            - Le
                            type: string
                          values:
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - attribute
                        - operator
                        type: object
                      maxItems: 16
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: a term has an operator, and exactly one of field, fact,
                      label, inventory, boot, condition and device
                    rule: '[has(self.field), has(self.fact), has(self.label), has(self.inventory),
                      has(self.boot), has(self.condition), has(self.device)].filter(x,
                      x).size() == 1 && (has(self.operator) || has(self.device))'
                  - message: Exists and DoesNotExist take no values, Gt, Ge, Lt and
                      Le exactly one, and the others at least one
                    rule: '!has(self.operator) || (self.operator in [''Exists'', ''DoesNotExist'']
                      ? (has(self.values) ? size(self.values) : 0) == 0 : self.operator
                      in [''Gt'', ''Ge'', ''Lt'', ''Le''] ? (has(self.values) ? size(self.values)
                      : 0) == 1 : (has(self.values) ? size(self.values) : 0) > 0)'
                maxItems: 64
                type: array
              matchAny:
                description: 'Alternatives, of which one must hold as well: each a
                  term, or match with terms.'
                items:
                  description: A test of one thing about a node.
                  properties:
                    boot:
                      description: What the node's TPM has proven about its boot.
                        It is absent unless the node is attested.
                      enum:
                      - secure
                      - keys
                      - image
                      maxLength: 16
                      type: string
                    condition:
                      description: 'The status of the Node''s condition of this type:
                        True, False or Unknown.'
                      maxLength: 317
                      minLength: 1
                      type: string
                    device:
                      description: The number of devices of this kind that pass all
                        of where. It is absent at 0.
                      enum:
                      - pci
                      - usb
                      - network
                      - storage
                      - nvdimm
                      type: string
                    fact:
                      description: A fact from the node's report.
                      maxLength: 253
                      pattern: ^[!-~]+$
                      type: string
                    field:
                      description: One of nodevouch's own answers.
                      enum:
                      - name
                      - verified
                      - control-plane
                      - etcd
                      - schedulable
                      - endpoint
                      - machine
                      maxLength: 16
                      type: string
                    inventory:
                      description: An attribute in the node's NodeMachine. It is absent
                        while the node is unproven, except to a rule's taints.
                      maxLength: 253
                      minLength: 1
                      type: string
                    label:
                      description: A label on the Node.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    match:
                      description: Terms that must all hold.
                      items:
                        description: A test of one thing about a node.
                        properties:
                          boot:
                            description: What the node's TPM has proven about its
                              boot. It is absent unless the node is attested.
                            enum:
                            - secure
                            - keys
                            - image
                            maxLength: 16
                            type: string
                          condition:
                            description: 'The status of the Node''s condition of this
                              type: True, False or Unknown.'
                            maxLength: 317
                            minLength: 1
                            type: string
                          device:
                            description: The number of devices of this kind that pass
                              all of where. It is absent at 0.
                            enum:
                            - pci
                            - usb
                            - network
                            - storage
                            - nvdimm
                            type: string
                          fact:
                            description: A fact from the node's report.
                            maxLength: 253
                            pattern: ^[!-~]+$
                            type: string
                          field:
                            description: One of nodevouch's own answers.
                            enum:
                            - name
                            - verified
                            - control-plane
                            - etcd
                            - schedulable
                            - endpoint
                            - machine
                            maxLength: 16
                            type: string
                          inventory:
                            description: An attribute in the node's NodeMachine. It
                              is absent while the node is unproven, except to a rule's
                              taints.
                            maxLength: 253
                            minLength: 1
                            type: string
                          label:
                            description: A label on the Node.
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          name:
                            description: A name for that number, for ${count:NAME}.
                            maxLength: 63
                            pattern: ^[-A-Za-z0-9_.]+$
                            type: string
                          operator:
                            description: How to test. A device term with no operator
                              holds where there is such a device.
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Matches
                            - Gt
                            - Ge
                            - Lt
                            - Le
                            maxLength: 16
                            type: string
                          values:
                            description: Each may hold ${inventory:KEY}. Where that
                              attribute is absent, the term does not hold.
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                          where:
                            description: Tests that one device must all pass.
                            items:
                              description: A test of one attribute of a device.
                              properties:
                                attribute:
                                  maxLength: 63
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  - Matches
                                  - Gt
                                  - Ge
                                  - Lt
                                  - Le
                                  type: string
                                values:
                                  items:
                                    maxLength: 256
                                    type: string
                                  maxItems: 64
                                  type: array
                              required:
                              - attribute
                              - operator
                              type: object
                            maxItems: 16
                            type: array
                        type: object
                        x-kubernetes-validations:
                        - message: a term has an operator, and exactly one of field,
                            fact, label, inventory, boot, condition and device
                          rule: '[has(self.field), has(self.fact), has(self.label),
                            has(self.inventory), has(self.boot), has(self.condition),
                            has(self.device)].filter(x, x).size() == 1 && (has(self.operator)
                            || has(self.device))'
                        - message: Exists and DoesNotExist take no values, Gt, Ge,
                            Lt and Le exactly one, and the others at least one
                          rule: '!has(self.operator) || (self.operator in [''Exists'',
                            ''DoesNotExist''] ? (has(self.values) ? size(self.values)
                            : 0) == 0 : self.operator in [''Gt'', ''Ge'', ''Lt'',
                            ''Le''] ? (has(self.values) ? size(self.values) : 0) ==
                            1 : (has(self.values) ? size(self.values) : 0) > 0)'
                      maxItems: 64
                      type: array
                    name:
                      description: A name for that number, for ${count:NAME}.
                      maxLength: 63
                      pattern: ^[-A-Za-z0-9_.]+$
                      type: string
                    operator:
                      description: How to test. A device term with no operator holds
                        where there is such a device.
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                      - Matches
                      - Gt
                      - Ge
                      - Lt
                      - Le
                      maxLength: 16
                      type: string
                    values:
                      description: Each may hold ${inventory:KEY}. Where that attribute
                        is absent, the term does not hold.
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 64
                      type: array
                    where:
                      description: Tests that one device must all pass.
                      items:
                        description: A test of one attribute of a device.
                        properties:
                          attribute:
                            maxLength: 63
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            - Matches
                            - Gt
                            - Ge
                            - Lt
                            - Le
                            type: string
                          values:
                            items:
                              maxLength: 256
                              type: string
                            maxItems: 64
                            type: array
                        required:
                        - attribute
                        - operator
                        type: object
                      maxItems: 16
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: a term has an operator, and exactly one of field, fact,
                      label, inventory, boot, condition and device
                    rule: 'has(self.match) ? size(self.match) > 0 && [has(self.field),
                      has(self.fact), has(self.label), has(self.inventory), has(self.boot),
                      has(self.condition), has(self.device)].filter(x, x).size() ==
                      0 && !has(self.operator) : [has(self.field), has(self.fact),
                      has(self.label), has(self.inventory), has(self.boot), has(self.condition),
                      has(self.device)].filter(x, x).size() == 1 && (has(self.operator)
                      || has(self.device))'
                  - message: Exists and DoesNotExist take no values, Gt, Ge, Lt and
                      Le exactly one, and the others at least one
                    rule: '!has(self.operator) || (self.operator in [''Exists'', ''DoesNotExist'']
                      ? (has(self.values) ? size(self.values) : 0) == 0 : self.operator
                      in [''Gt'', ''Ge'', ''Lt'', ''Le''] ? (has(self.values) ? size(self.values)
                      : 0) == 1 : (has(self.values) ? size(self.values) : 0) > 0)'
                maxItems: 64
                type: array
              taints:
                description: Its taints. The controller's --writable-taints must allow
                  each key.
                items:
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      maxLength: 256
                      pattern: ^([-A-Za-z0-9_.]|\$\{(fact|field|label|count):[^} ]+\}|\$\{inventory:[^}]+\})*$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 32
                minItems: 1
                type: array
              trustNodeClaims:
                description: Lets what a node can set about itself decide a taint,
                  or a label that a node cannot set.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: a rule sets at least one of labels, taints, annotations and
                extendedResources
              rule: has(self.labels) || has(self.taints) || has(self.annotations)
                || has(self.extendedResources)
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              matched:
                type: integer
              notMatched:
                type: integer
              observedGeneration:
                type: integer
              unknown:
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: nodemachines.nodevouch.io
spec:
  group: nodevouch.io
  names:
    kind: NodeMachine
    plural: nodemachines
    shortNames:
    - nvmachine
    singular: nodemachine
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Says which machine a Node's name belongs to, and what is known
          about that machine.
        properties:
          spec:
            description: The machine that the Node of this name must be. It may exist
              before the Node, and outlives it.
            properties:
              attributes:
                additionalProperties:
                  maxLength: 256
                  type: string
                description: What rules read as inventory.
                maxProperties: 64
                type: object
              endorsementKeys:
                description: 'The node must prove one of these TPM keys. Each is sha256:
                  and the SHA-256 of the key''s PKIX DER.'
                items:
                  pattern: ^sha256:[0-9a-f]{64}$
                  type: string
                maxItems: 32
                minItems: 1
                type: array
              nodeUID:
                description: The Node must have this UID.
                maxLength: 128
                minLength: 1
                type: string
              revoked:
                description: Makes the node unproven, whatever it shows.
                type: boolean
              serving:
                description: All that the kubelet's serving certificate may name.
                properties:
                  addresses:
                    items:
                      maxLength: 45
                      pattern: ^[0-9a-fA-F:.]+$
                      type: string
                    maxItems: 32
                    type: array
                  dnsNames:
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 32
                    type: array
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                description: Proven is true while the state is attested or pinned.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endorsementKey:
                description: The enrolled key that the machine has proven. Empty unless
                  it is attested.
                type: string
              history:
                description: The latest changes of state, reason or key, oldest first.
                items:
                  description: A state that a machine came into.
                  properties:
                    endorsementKey:
                      description: The key that was proven. With the reasons OtherKey
                        and OtherTPM, it is not an enrolled one.
                      type: string
                    reason:
                      type: string
                    state:
                      type: string
                    time:
                      type: string
                  type: object
                maxItems: 16
                type: array
              message:
                description: The same for people, with what to do.
                type: string
              observedGeneration:
                type: integer
              reason:
                description: Why it is unproven.
                type: string
              state:
                description: attested, pinned, listed or unproven.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
