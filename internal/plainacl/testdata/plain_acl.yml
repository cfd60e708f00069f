# Accounts of the shop
globalWhiteRemoteAddresses:
  - 10.10.103.*

accounts:
  - accessKey: shop-app
    secretKey: 00123456
    whiteRemoteAddress:
    admin: false
    defaultTopicPerm: DENY
    defaultGroupPerm: SUB
    topicPerms:
      - payroll=DENY
      - orders=PUB|SUB
      - invoices=SUB
    groupPerms:
      # a group's own name
      - audit=DENY
      - billing=PUB|SUB

  - accessKey: operator
    secretKey: "pass wörd #1"
    whiteRemoteAddress: 192.168.1.*
    admin: true
