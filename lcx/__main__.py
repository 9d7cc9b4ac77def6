from lcx.cli.main import main

raise SystemExit(main())
