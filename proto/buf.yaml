version: v2
lint:
  use: [STANDARD]
  # Calls share small requests and answers, which the SDKs unwrap into arguments and plain values.
  except: [RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME, RPC_REQUEST_RESPONSE_UNIQUE]
breaking:
  use: [PACKAGE]
