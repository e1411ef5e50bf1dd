from walkfold.cli.main import main

raise SystemExit(main())
