# Public keys that may sign decisions. `policygate keygen` adds one.
# To stop using a key, give it `retired_after: N`; without it, the decisions that it signed would not verify.
format: 1
signers:
  - name: "ci"
    public_key: |
      -----BEGIN PUBLIC KEY-----
      MCowBQYDK2VwAyEAHAthveOJYI8AS0072brMYhUg51+JidzmEBNafBEsAkQ=
      -----END PUBLIC KEY-----
    retired_after: 1
  - name: "next"
    public_key: |
      -----BEGIN PUBLIC KEY-----
      MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEB2isKiSe9xY7rISBjFDbwuaqPVmp
      0loJG/N6HyZ9HMTR0FS4HMZnnRgnz2G5y8trGV0mc1ynPdS6pmAmycnFPg==
      -----END PUBLIC KEY-----
