@echo off
rem The Makefile's first two targets, for Windows: ".\make demo" and ".\make test".
setlocal
cd /d "%~dp0"
if "%~1"=="test" (set "run=pytest --numprocesses 5 --dist worksteal") else set "run=rig.demo"
if not "%~1"=="test" if not "%~1"=="demo" if not "%~1"=="" goto usage
if not defined PYTHON set "PYTHON=py"

rem .venv\ready is a copy of the requirements that were installed.
copy /b /y requirements-core.txt+requirements.txt+pyproject.toml "%TEMP%\aero-requirements" >nul
fc /b "%TEMP%\aero-requirements" .venv\ready >nul 2>nul
if not errorlevel 1 if exist .venv\ready goto run
"%PYTHON%" -c "import sys; sys.exit(sys.version_info < (3, 11))"
if errorlevel 1 goto no_python
"%PYTHON%" -m venv .venv
.venv\Scripts\python -m pip install --prefer-binary -e ".[dev]"
if errorlevel 1 exit /b 1
copy /b /y "%TEMP%\aero-requirements" .venv\ready >nul

:run
.venv\Scripts\python -m %run%
exit /b %errorlevel%

:no_python
echo Install Python 3.11 to 3.14 from python.org, or set PYTHON to its python.exe.
exit /b 1

:usage
echo Give demo or test.
exit /b 2
